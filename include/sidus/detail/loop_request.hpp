#pragma once

// A `for_each` with its types erased.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include <sidus/detail/export.hpp>
#include <sidus/detail/loop_work.hpp>
#include <sidus/detail/submission.hpp>
#include <sidus/task.hpp>

namespace sidus {
class cuda_queue;
}

namespace sidus::detail {

class array_core;

/// A part of one tile, which one worker takes.
struct loop_piece {
  std::size_t number = 0;
  std::size_t tile = 0;
  table_word first[max_rank] = {};
  table_word last[max_rank] = {};
};

/// Cuts a task into pieces, and shares them among the CPU workers.
class piece_runner {
 public:
  /// The pieces' numbers are below this.
  [[nodiscard]] virtual std::size_t count() const = 0;
  /// Returns when `run_piece` has had every piece that is not empty.
  virtual void run(const std::function<void(const loop_piece&)>& run_piece) const = 0;

 protected:
  ~piece_runner() = default;
};

/// The body, compiled for each kind of processor. All the tasks of a loop share it.
class loop_code {
 public:
  virtual ~loop_code() = default;
  virtual void run_on_cpus(const loop_work& work, const piece_runner& pieces) const = 0;
  [[nodiscard]] virtual bool has_cuda() const { return false; }
  virtual void launch(const loop_work& /*work*/, cuda_queue& /*queue*/) const {}
};

/// An access to either a handle or an array.
struct loop_use {
  use handle{};
  array_core* array = nullptr;
  operand_kind kind = operand_kind::handle;
};

struct loop_request {
  label name;
  std::span<const loop_use> uses;
  std::shared_ptr<const loop_code> code{};
  /// Its rank is set, and its box if the program gave one.
  loop_space space{};
  bool has_box = false;
  int priority = 0;
  worker_choice workers{};
};

SIDUS_API task submit_loop(engine& runtime, const loop_request& wanted);

}  // namespace sidus::detail
