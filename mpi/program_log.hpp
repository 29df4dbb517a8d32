#pragma once

// For the checking mode: finds where the programs of two ranks part. A plain state machine, free of MPI and
// threads.
//
// A rank may skip the tasks that do not concern it, so no two ranks need have the same list. But a task
// concerns the rank that runs it and the owners of its handles, and any two of those must both have submitted
// it. So a rank keeps, for each peer, the steps that concern them both, and the peer's list for it must be
// the same.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace sidus::detail {

class program_log {
 public:
  /// `identity` has all that the ranks must agree on, and `text` is for people.
  void add(std::span<const int> peers, std::string_view identity, std::string_view text);

  /// The steps that are shared with each peer, since the last call.
  [[nodiscard]] std::map<int, std::string> take() { return std::exchange(steps_, {}); }
  /// Whether several threads have added steps since the last call. Their order may then differ between ranks.
  [[nodiscard]] bool take_doubt();

  struct difference {
    /// How many steps agree.
    std::size_t agreed;
    /// Empty where the list has ended.
    std::string_view mine, theirs;
  };
  [[nodiscard]] static std::optional<difference> compare(std::string_view mine, std::string_view theirs);

 private:
  /// A step is a line: the digest of its identity, and its text.
  std::map<int, std::string> steps_;
  std::thread::id author_;
  bool has_several_authors_ = false;
};

}  // namespace sidus::detail
