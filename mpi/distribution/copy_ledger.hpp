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
//
//   The two ends count different reads of a pushed copy, so that is never evicted, held or answered for. If a
//   copy is pushed after it was given, the reader may have evicted it before it hears `pushed`. So the owner
//   keeps the value once more, in a *final hold*, until the reader has the copy for good or has no use for
//   it.
//
//   A rank that shuts down says `gave_all` and `read_all`, which end the waits for reads that it has left
//   out.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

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
  enum class kind : std::uint64_t {
    // About all the copies that an owner gives a reader. The stamp names the owner's session, or in
    // `gave_all`
    // its last copy.
    asks_policy,
    never_evicts,
    relays,
    gave_all,
    read_all,
    // About one copy.
    read_again,
    pushed,
    kept,
    evicted,
  };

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

  struct step {
    /// What to tell the reader.
    std::optional<copy_notice> notice;
    /// The number of the hold that must follow if the reader may evict, or 0.
    std::uint64_t hold = 0;
  };
  [[nodiscard]] step read_again(read_kind kind);
  /// From now on the owner may not see the reader's tasks.
  [[nodiscard]] step push();

  /// It is 0 if the copy is never checked.
  [[nodiscard]] std::uint64_t stamp() const { return stamp_; }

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
  /// The stamp is not 0.
  explicit held_copy(std::uint64_t stamp);

  void begin_read(read_kind kind);
  /// Takes in a `read_again` or a `pushed` about this copy.
  void hear(const copy_notice& notice);
  /// Whether the read may go ahead.
  [[nodiscard]] bool is_confirmed() const;
  [[nodiscard]] bool is_pushed() const { return is_pushed_; }
  /// Returns whether the copy may go, and so counts as gone until it is read.
  [[nodiscard]] bool evict() { return is_evicted_ = is_evicted_ || !is_pushed_; }
  /// What a reader that evicts tells the owner about a confirmed read. An evicted copy then comes back.
  [[nodiscard]] std::optional<copy_notice> answer();
  /// The answer to the final hold, once, as soon as it is certain that the value need not come again.
  [[nodiscard]] std::optional<copy_notice> release();
  /// The reader will not read it again.
  void end() { is_evicted_ = false; }

 private:
  std::uint64_t stamp_;
  std::uint64_t reads_ = 0;
  std::uint64_t fetches_ = 0;
  read_kind latest_ = read_kind::task;
  std::uint64_t owners_reads_ = 0;
  std::uint64_t owners_fetches_ = 0;
  bool is_pushed_;
  bool is_evicted_ = false;
  /// The number of the final hold, which follows those that pair with reads, or 0.
  std::uint64_t final_hold_ = 0;
  bool owes_release_ = false;
};

/// A reader's copies, by their stamps. A notice may come before its copy, or after that has ended.
class SIDUS_INTERNAL copy_ledger {
 public:
  /// Makes the record if there is none. The copy has not ended.
  [[nodiscard]] held_copy& at(std::uint64_t stamp) { return held_.try_emplace(stamp, stamp).first->second; }
  // These two return `held_copy::release`.
  [[nodiscard]] std::optional<copy_notice> hear(const copy_notice& notice);
  [[nodiscard]] std::optional<copy_notice> end(std::uint64_t stamp);
  /// How many records it keeps.
  [[nodiscard]] std::size_t size() const { return held_.size() + ended_.size(); }

 private:
  [[nodiscard]] bool has_ended(std::uint64_t stamp) const;

  std::map<std::uint64_t, held_copy> held_;
  /// The first serial of each run of ended copies, by its last. An owner numbers a reader's copies in a row,
  /// so only copies that are still in use part the runs.
  std::map<std::uint64_t, std::uint64_t> ended_;
};

}  // namespace sidus::detail
