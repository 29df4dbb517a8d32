#pragma once

// Carries chunks between the host memories of two ranks on one host, with one copy.
//
// For each chunk, the sender says where it lies, in a `location` record. A copy thread of the receiver reads
// it from there into its place, whatever the strides of both. The receiver then answers `taken`, which ends
// the chunk. If the read has failed, the answer says so, and that chunk goes through the network after all.

#include <memory>
#include <set>

#include "transport/copy_threads.hpp"
#include "transport/network_channel.hpp"
#include "transport/outbox.hpp"
#include "transport/process_memory.hpp"

namespace sidus::detail {

class host_route {
 public:
  host_route(engine& runtime, outbox& records, network_route& fallback)
      : records_(records), fallback_(fallback), threads_(runtime) {}

  [[nodiscard]] std::unique_ptr<bulk_channel> open_sender(bulk_address to);
  [[nodiscard]] std::unique_ptr<bulk_channel> open_receiver(bulk_address from);

  /// Whether this rank has found that it cannot read the peer at all.
  [[nodiscard]] bool is_closed_to(int peer) const { return unreadable_.contains(peer); }

 private:
  class sending_end;
  class receiving_end;

  outbox& records_;
  network_route& fallback_;
  readable_process self_;
  copy_threads threads_;
  std::set<int> unreadable_;
};

}  // namespace sidus::detail
