#pragma once

// One task of a `for_each`, over a box of handles or over some tiles of arrays.

#include <memory>
#include <span>
#include <vector>

#include <sidus/detail/loop_request.hpp>

namespace sidus::detail {

/// Throws `error` if the loop writes anything that it also names in another access.
SIDUS_INTERNAL void check_loop_uses(const loop_request& wanted);

/// A bit for each kind of processor that has workers, may run the loop and has a body.
[[nodiscard]] SIDUS_INTERNAL std::uint8_t processors_for(const engine& runtime, const loop_request& wanted);

/// Gathers a task's operands, in the order of the loop's uses.
class SIDUS_INTERNAL loop_task {
 public:
  /// `space` has its box and its tiles. `processors` has a bit for each kind that is to get a body, and
  /// `pieces` says how many CPU workers could share each tile.
  loop_task(engine& runtime, const loop_request& wanted, const loop_space& space, std::uint8_t processors,
            std::size_t pieces);

  void add_handle(use handle);
  /// `sources` are the task's own tiles, and then the rest that its table points to. A task for a device gets
  /// the table from `table_handle`, and `operand.table` tells only where its entries start in `table`.
  void add_array(const loop_operand& operand, mode how, std::span<data* const> sources,
                 std::shared_ptr<const std::vector<table_word>> table, data* table_handle);
  /// The result refers to this object, and takes its contents when it is submitted.
  [[nodiscard]] submission finish();

  /// The task's closure.
  struct job {
    struct table_source {
      std::shared_ptr<const std::vector<table_word>> words;
      /// Which of the task's uses is the device's copy.
      std::size_t use = 0;
    };

    engine* runtime;
    std::shared_ptr<const loop_code> code;
    loop_space space;
    std::size_t pieces;
    bool shares_pieces = true;
    std::size_t use_count = 0;
    std::vector<loop_operand> operands{};
    std::vector<operand_kind> kinds{};
    std::vector<table_source> tables{};
  };

 private:
  const loop_request& wanted_;
  std::uint8_t processors_;
  job job_;
  std::vector<use> uses_;
  std::vector<scratch_shape> block_totals_;
};

}  // namespace sidus::detail
