#pragma once

// What running a program's steps one by one gives. It shares no code with Sidus.
//
// A failure spreads from a child to its relatives whenever their views switch, which is Sidus's own affair.
// So the model knows which elements must have failed, and which roots cannot have; between the two, either
// the right value or an error will do.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "random/program.hpp"

namespace sidus::test {

enum class verdict : std::uint8_t { succeeds, may_fail, fails };

class model {
 public:
  /// With `all_may_fail`, no error is ever a surprise.
  model(const program& whole, bool all_may_fail);

  /// A piece that the step must read, and that lacks a value.
  [[nodiscard]] std::optional<std::size_t> obstacle(const step& next) const;
  void apply(const step& next);
  /// Whether no step meets an obstacle, in any number of rounds.
  [[nodiscard]] bool can_repeat(std::span<const step> round) const;

  [[nodiscard]] bool has_value(std::size_t piece_index) const;
  [[nodiscard]] verdict of_reading(std::size_t piece_index) const;
  /// In packed order.
  [[nodiscard]] std::vector<word> value_of(std::size_t piece_index) const;
  /// For a wait for everything, which starts afresh.
  [[nodiscard]] verdict of_waiting();
  /// A wait need not report a child's failure once an acquire has.
  void note_failed_acquire() { has_unheard_child_ = false; }

 private:
  enum class condition : std::uint8_t { absent, good, failed };
  struct cell {
    word value = 0;
    condition state = condition::absent;
  };
  struct matrix {
    std::vector<cell> cells;
    bool may_have_failed = false;
    /// The root while it has no value, or else a piece that was discarded by the last step on any of them.
    std::optional<std::size_t> blank{};
  };

  template <class Self, class Visit>
  static void for_each_cell(Self& self, std::size_t piece_index, Visit visit);
  [[nodiscard]] std::size_t count(std::size_t piece_index, condition state) const;
  [[nodiscard]] bool starts_from_identity(std::size_t piece_index) const;
  void store(std::size_t piece_index, const std::vector<word>& value, verdict outcome);
  void blend(const step& task);
  void erase(std::size_t piece_index);
  [[nodiscard]] std::vector<word> filled(std::size_t piece_index, word salt) const;

  const program& program_;
  const verdict at_best_;
  std::vector<matrix> roots_;
  verdict next_wait_;
  bool has_unheard_child_ = false;
};

}  // namespace sidus::test
