#pragma once

#include <span>
#include <vector>

#include "base/sync.hpp"
#include "transport/outbox.hpp"
#include "transport/reuse_ledger.hpp"

namespace sidus::detail {

/// Carries the notices of a `reuse_ledger` to and from the peers. It is the poller's.
class reuse_notices {
 public:
  reuse_notices(reuse_ledger& ledger, outbox& records) : ledger_(ledger), records_(records) {}

  /// Unless `at_once`, notices that closely follow the last ones are gathered for a moment.
  void send(bool at_once) {
    if (ledger_.has_notices()) send_gathered(at_once);
  }
  /// Returns the transfers that were waiting for these notices. Throws `error` if they make no sense.
  [[nodiscard]] std::vector<transfer*> hear(int peer, std::span<const std::byte> list);

 private:
  void send_gathered(bool at_once);

  reuse_ledger& ledger_;
  outbox& records_;
  clock::time_point sent_at_;
};

}  // namespace sidus::detail
