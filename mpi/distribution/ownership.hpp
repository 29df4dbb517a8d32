#pragma once

// A value's owner and family, as a C++ cluster keeps them, and the numbers of its messages. Plain state
// machines, free of MPI and threads.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "distribution/lineage.hpp"
#include "distribution/transfer_planner.hpp"

namespace sidus::detail {

/// How many messages about one thing have been submitted for each peer, each way.
class message_counts {
 public:
  [[nodiscard]] std::uint64_t next(exchange with) { return of(with).messages++; }
  /// The reader gets a new copy, and then counts the reads that it serves.
  void begin_copy(exchange with) { of(with).reuses = 0; }
  [[nodiscard]] std::uint64_t next_reuse(exchange with) { return ++of(with).reuses; }

 private:
  struct counts {
    /// A read that is served by a copy counts as one.
    std::uint64_t messages = 0;
    std::uint64_t reuses = 0;
  };
  counts& of(exchange with) { return counts_[{with.peer, with.sending}]; }

  std::map<std::pair<int, bool>, counts> counts_;
};

/// One value as one rank sees it. A write to any handle that overlaps it outdates its copies.
class ownership {
 public:
  using planner = transfer_planner<>;

  ownership(int owning_rank, int this_rank) : owner(owning_rank), me(this_rank) {}

  [[nodiscard]] std::optional<planner::read_plan> before_read(int reader) {
    return copies().plan_read(owner, reader, me);
  }
  /// The family has heard of the write already.
  [[nodiscard]] std::optional<exchange> after_write(int writer) {
    return copies().plan_write(owner, writer, me);
  }
  void forget_copies() { planner_.forget_copies(); }
  [[nodiscard]] planner& copies() {
    if (family && std::exchange(copied_at_, family->changed_at()) != family->changed_at()) forget_copies();
    return planner_;
  }

  int owner;
  const int me;
  std::shared_ptr<lineage> family;

 private:
  planner planner_;
  std::uint64_t copied_at_ = 0;
};

}  // namespace sidus::detail
