#pragma once

// For the checking mode: finds where the programs of two ranks part. A plain state machine, free of MPI and
// threads.
//
// A rank may skip the tasks that do not concern it, so no two ranks need have the same list. But a task
// concerns the rank that runs it and the owners of its handles, and any two of those must both have submitted
// it. So a rank keeps, for each peer, the steps that concern them both, and the peer's list for it must be
// the same.
//
// A rank also lists the steps that it has taken though they concern only the peer. The peer must have taken
// those too, in the same places among the rest: otherwise the ranks disagree on which write a read follows.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

class SIDUS_INTERNAL program_log {
 public:
  /// `identity` has all that the ranks must agree on, and `text` is for people.
  void add(std::span<const int> peers, std::string_view identity, std::string_view text);
  /// A step that concerns the peers, and that this rank could have skipped.
  void add_optional(std::span<const int> peers, std::string_view identity, std::string_view text);
  /// A step whose counterpart the peer may take at any point, or not at all.
  void add_unordered(int peer, std::string_view identity);

  /// All the steps that concern this rank, since the last call.
  [[nodiscard]] std::string take_own() { return std::exchange(own_, {}); }
  /// The steps that concern each peer, since the last call.
  [[nodiscard]] std::map<int, std::string> take() { return std::exchange(steps_, {}); }
  /// Whether several threads have added steps since the last call. Their order may then differ between ranks.
  [[nodiscard]] bool take_doubt();

  struct difference {
    /// How many steps agree.
    std::size_t agreed;
    /// Empty where the list has ended.
    std::string_view mine, theirs;
  };
  /// Takes the unordered steps out of two lists, and their counterparts: the n-th step with an identity in
  /// one list is the counterpart of the n-th in the other.
  static void drop_unordered(std::string& mine, std::string& theirs);
  /// Leaves out the optional steps.
  [[nodiscard]] static std::optional<difference> compare(std::string_view mine, std::string_view theirs);
  /// The first of a peer's steps that is not among this rank's `own` after the step before it, in words.
  [[nodiscard]] static std::optional<std::string> find_misplaced(std::string_view own,
                                                                 std::string_view theirs);

 private:
  std::string add_step(char kind, std::span<const int> peers, std::string_view identity,
                       std::string_view text);

  /// A step is a line: whether it is optional, the digest of its identity, and its text.
  std::map<int, std::string> steps_;
  std::string own_;
  std::thread::id author_;
  bool has_several_authors_ = false;
};

}  // namespace sidus::detail
