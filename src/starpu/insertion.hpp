#pragma once

// The argument lists of starpu_task_insert and its kin.

#include <cstdarg>
#include <span>
#include <vector>

#include "starpu/handle.hpp"

namespace sidus::detail::capi {

/// A parsed list. Values are not copied yet, so it lasts no longer than the call. Exactly one of `insert`,
/// `build` and `discard` uses it up.
class arguments {
 public:
  /// Handles may be NULL here. With `onto`, the list changes that task's fields instead of a new task's.
  arguments(starpu_codelet* codelet, va_list list, const char* function, starpu_task* onto = nullptr);
  arguments(const arguments&) = delete;
  arguments& operator=(const arguments&) = delete;

  /// The buffers, with the modes as they were passed, flags and all.
  [[nodiscard]] std::span<const starpu_data_descr> buffers() const {
    return {more_buffers_.empty() ? few_buffers_.data() : more_buffers_.data(), buffer_count_};
  }
  [[nodiscard]] int priority() const { return task_.priority; }

  /// Returns what starpu_task_submit does.
  [[nodiscard]] int insert();
  [[nodiscard]] starpu_task* build();
  /// Frees what the task would have.
  void discard();

  // For MPI insertion.
  int execute_on_node = -1;
  starpu_data_handle_t execute_on_data = nullptr;
  /// -1 if none was named.
  int selection_policy = -1;
  /// How many buffers came before the first keyword that named a rank.
  std::size_t buffers_before_rank = ~std::size_t{0};

 private:
  struct value {
    const void* bytes;
    std::size_t size;
  };

  void parse(va_list list);
  [[nodiscard]] bool parse_callback(int keyword, va_list list);
  [[nodiscard]] bool parse_rare(int keyword, va_list list);
  void add_buffer(starpu_data_handle_t handle, int how);
  void check_buffers();
  void pack_values();
  void fill(starpu_task& task);

  const char* function_;
  starpu_task* onto_;
  starpu_task task_;
  /// Whether the list has only what a task without a `starpu_task` can.
  bool light_ = true;
  std::size_t buffer_count_ = 0;
  std::array<starpu_data_descr, STARPU_NMAXBUFS> few_buffers_;
  std::vector<starpu_data_descr> more_buffers_;
  std::size_t value_count_ = 0;
  std::array<value, 24> few_values_;
  std::vector<value> more_values_;
  std::span<starpu_task*> after_;
  std::span<starpu_task*> ends_after_;
  int end_holds_ = 0;
};

}  // namespace sidus::detail::capi
