#pragma once

// Who owns a value and who has a copy. Every rank applies these rules to the same submissions, and so the two
// ends of each transfer agree on it without talking. Plain state machines, free of MPI and threads.

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "distribution/copy_directory.hpp"
#include "distribution/exchange.hpp"
#include "distribution/lineage.hpp"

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

/// Plans the transfers of one value, as one rank sees them.
class ownership {
 public:
  using holder = copy_directory<>::holder;

  ownership(int owning_rank, int this_rank) : owner(owning_rank), me(this_rank) {}

  /// This rank's part in bringing the value to `reader`, whether or not that has a copy.
  [[nodiscard]] std::optional<exchange> part_in_read(int reader) const {
    return detail::part_in_read(owner, reader, me);
  }

  /// `reader` is about to read the value. Returns that part if it has no copy.
  [[nodiscard]] std::optional<exchange> before_read(int reader) {
    const std::optional<exchange> part = part_in_read(reader);
    if (!part) return std::nullopt;
    catch_up();
    return copies_.add(reader).second ? part : std::nullopt;
  }

  /// `writer` has replaced the value, which outdates every other copy. Its family has heard already.
  [[nodiscard]] std::optional<exchange> after_write(int writer) {
    catch_up();
    forget_copies();
    const std::optional<exchange> part = part_in_write(owner, writer, me);
    if (part) copies_.add(writer);
    return part;
  }

  void forget_copies() {
    copies_.clear();
    ++version_;
  }
  /// Returns whether any copy is left.
  template <class Holder>
  bool keep_copies_if(Holder keeps) {
    copies_.keep_if(keeps);
    return !copies_.holders().empty();
  }
  [[nodiscard]] std::span<const holder> copies() {
    catch_up();
    return copies_.holders();
  }
  [[nodiscard]] bool has_copy(int rank) {
    catch_up();
    return copies_.find(rank) != nullptr;
  }
  /// It stays the same only while the value does, and is never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  int owner;
  const int me;
  std::shared_ptr<lineage> family;

 private:
  void catch_up() {
    if (family && std::exchange(copied_at_, family->changed_at()) != family->changed_at()) forget_copies();
  }

  /// The other ranks that have the current value. The owner knows them all, and each knows
  /// itself.
  copy_directory<> copies_;
  std::uint64_t copied_at_ = 0;
  std::uint64_t version_ = 1;
};

}  // namespace sidus::detail
