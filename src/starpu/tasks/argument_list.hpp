#pragma once

// Reading the argument lists of starpu_task_insert and its kin.

#include <cstdarg>
#include <span>
#include <vector>

#include "base/small_vector.hpp"
#include "starpu/core/pointer_list.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/tasks/labels.hpp"

namespace sidus::detail::capi {

/// The codelet's mode for a buffer, or 0.
[[nodiscard]] inline int declared_mode(const starpu_codelet* codelet, std::size_t index) {
  if (codelet == nullptr) return 0;
  if (codelet->dyn_modes == nullptr) return index < STARPU_NMAXBUFS ? codelet->modes[index] : 0;
  return index < static_cast<unsigned>(codelet->nbuffers) ? codelet->dyn_modes[index] : 0;
}

/// A parsed list. Values are not copied yet, so it lasts no longer than the call.
class SIDUS_INTERNAL argument_list {
 public:
  /// Handles may be NULL here. With `onto`, the list changes that task's fields instead of a new task's.
  /// The file and line are the call's, unless the list has its own.
  argument_list(starpu_codelet* codelet, va_list list, const char* function, starpu_task* onto = nullptr,
                const char* file = nullptr, int line = 0);
  ~argument_list() {
    if (task_ != nullptr && task_ != onto_) drop_unused_task();
  }
  argument_list(const argument_list&) = delete;
  argument_list& operator=(const argument_list&) = delete;

  /// The buffers, with the modes as they were passed, flags and all.
  [[nodiscard]] std::span<const starpu_data_descr> buffers() const { return buffers_.all(); }
  [[nodiscard]] int priority() const { return priority_; }
  [[nodiscard]] label task_label() const { return {task_name(name_, codelet_), task_site(file_, line_)}; }

  /// Writes the values as starpu_codelet_unpack_args reads them.
  void pack_into(void* block) const;

  // For MPI insertion.
  int execute_on_node = -1;
  starpu_data_handle_t execute_on_data = nullptr;
  /// -1 if none was named.
  int selection_policy = -1;
  /// How many buffers came before the first keyword that named a rank.
  std::size_t buffers_before_rank = ~std::size_t{0};

 protected:
  struct value {
    const void* bytes;
    std::size_t size;
  };

  /// Most lists need no `starpu_task`, so it is made at the first keyword that does.
  starpu_task& task();

  const char* function_;
  starpu_codelet* codelet_;
  starpu_task* onto_;
  starpu_task* task_;
  const char* name_ = nullptr;
  const char* file_;
  int line_;
  int priority_ = 0;
  double flops_ = 0;
  void* argument_ = nullptr;
  std::size_t argument_bytes_ = 0;
  bool owns_argument_ = false;
  /// With their lengths.
  std::size_t value_bytes_ = 0;
  std::span<starpu_task*> after_;
  std::span<starpu_task*> ends_after_;
  int end_holds_ = 0;
  small_vector<starpu_data_descr, STARPU_NMAXBUFS> buffers_;
  small_vector<value, 24> values_;

 private:
  /// A `List` is a `va_list` or a `pointer_list`.
  template <class List>
  void parse(List& list);
  template <class List>
  [[nodiscard]] bool parse_callback(int keyword, List& list);
  template <class List>
  void parse_rare(int keyword, List& list);
  [[gnu::noinline]] void parse_pointers(pointer_list& list);
  void add_buffer(starpu_data_handle_t handle, int how);
  void note_rank();
  void drop_unused_task();
  [[nodiscard]] static label describe(const void* list);

  const refusal_subject subject_;
};

}  // namespace sidus::detail::capi
