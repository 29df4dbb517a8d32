#pragma once

// What an owner and a reader tell each other when the reader uses a copy again, under StarPU's rules. Plain
// state machines, free of MPI and threads.
//
// Such a read needs no transfer, unless the reader has skipped a write, which only the owner knows, or has
// evicted the copy, which only the reader knows. reuse_ledger.hpp solves that where both ends submit every
// read. A StarPU program need not: its owner may *push* a value with one fetch, and never see the reader's
// tasks. So here a read is numbered within its copy, and the copy is named by a *stamp* that its message
// carries.
//
//   The owner says `read_again` as it submits each read. The reader's read waits for that, or for a message
//   with another stamp, which then replaces the copy. On a pushed copy only fetches wait, and tasks do not.
//
//   The owner keeps the value for each read until the reader says `kept` or `evicted`, and in the second case
//   sends it again. Before its first copy it says `asks_policy`. A reader that never evicts answers
//   `never_evicts`, and is spared all this. One that can pass a value on to its other readers answers
//   `relays` too.

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

enum class read_kind : std::uint8_t {
  /// By a task that the program inserts.
  task,
  /// By a call that names only the handle and the reader.
  fetch,
};

/// As it travels.
struct copy_notice {
  enum class kind : std::uint64_t { asks_policy, never_evicts, relays, read_again, pushed, kept, evicted };

  kind what;
  std::uint64_t stamp = 0;
  /// The reads of the copy after the first, up to the one that this is about, and the fetches among them.
  std::uint64_t reads = 0;
  std::uint64_t fetches = 0;
};

/// What an owner knows of one reader's copy.
class SIDUS_INTERNAL given_copy {
 public:
  /// A copy that the program has sent by itself, and that is never checked.
  given_copy() = default;
  /// No other copy has this serial, which is not 0.
  given_copy(std::uint64_t serial, read_kind first);

  /// Counts a read, and returns what to tell the reader.
  [[nodiscard]] std::optional<copy_notice> read_again(read_kind kind);
  /// From now on the owner may not see the reader's tasks. Returns what to tell the reader.
  [[nodiscard]] std::optional<copy_notice> push();

  /// It is 0 if the copy is never checked.
  [[nodiscard]] std::uint64_t stamp() const { return stamp_; }
  [[nodiscard]] std::uint64_t reads() const { return reads_; }

 private:
  std::uint64_t stamp_ = 0;
  std::uint64_t reads_ = 0;
  std::uint64_t fetches_ = 0;
  bool is_pushed_ = false;
};

/// What a reader knows of its copy. It follows the order of execution, in which one read is checked at a
/// time.
class SIDUS_INTERNAL held_copy {
 public:
  /// Counts a read of the copy that has come with this stamp.
  void begin_read(std::uint64_t stamp, read_kind kind);
  /// Takes in a `read_again` or a `pushed` about this copy.
  void hear(const copy_notice& notice);
  /// Whether the read may go ahead.
  [[nodiscard]] bool is_confirmed() const;
  /// Whether an unconfirmed read must take the owner's next message, which has this stamp.
  [[nodiscard]] bool is_replaced_by(std::uint64_t next_stamp) const {
    return next_stamp != 0 && next_stamp != stamp_;
  }
  /// What a reader that evicts tells the owner about a confirmed read.
  [[nodiscard]] copy_notice answer(bool is_evicted) const;

  [[nodiscard]] std::uint64_t stamp() const { return stamp_; }
  [[nodiscard]] std::uint64_t reads() const { return reads_; }

 private:
  std::uint64_t stamp_ = 0;
  std::uint64_t reads_ = 0;
  std::uint64_t fetches_ = 0;
  read_kind latest_ = read_kind::task;
  std::uint64_t owners_reads_ = 0;
  std::uint64_t owners_fetches_ = 0;
  bool is_pushed_ = false;
};

/// Keeps the notices about copies from their arrival until a read takes them.
class SIDUS_INTERNAL copy_ledger {
 public:
  void keep(int peer, const copy_notice& notice);
  /// For a reader: hands the copy what its owner has said of it, and returns whether its read is confirmed.
  [[nodiscard]] bool confirm(int owner, held_copy& copy);
  /// For an owner: whether the reader had evicted the copy at that read, once it has said.
  [[nodiscard]] std::optional<bool> take_answer(int reader, std::uint64_t stamp, std::uint64_t read);
  [[nodiscard]] bool is_empty() const { return from_owners_.empty() && from_readers_.empty(); }

 private:
  /// A later notice about a copy says all that an earlier one does.
  std::map<std::pair<int, std::uint64_t>, copy_notice> from_owners_;
  std::map<std::tuple<int, std::uint64_t, std::uint64_t>, bool> from_readers_;
};

}  // namespace sidus::detail
