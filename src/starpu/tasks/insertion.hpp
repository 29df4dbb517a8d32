#pragma once

// From a list of arguments to a task.

#include "starpu/tasks/argument_list.hpp"

namespace sidus::detail::capi {

/// One of `insert` and `build` may use the list up; otherwise what it points to stays the caller's.
class SIDUS_INTERNAL arguments : public argument_list {
 public:
  using argument_list::argument_list;

  /// Returns what starpu_task_submit does, or -EINVAL where `build` gives null.
  [[nodiscard]] int insert();
  /// Null if the list has both values and a ready-made `cl_arg`.
  [[nodiscard]] starpu_task* build();

  /// The values as one block from malloc, or null if there is none.
  [[nodiscard]] void* packed_values() const;
  [[nodiscard]] std::size_t packed_size() const { return value_bytes_ != 0 ? sizeof(int) + value_bytes_ : 0; }

 private:
  void check_count() const;
  [[nodiscard]] bool insert_light();
};

}  // namespace sidus::detail::capi
