// Partitions. The program's filter says where the children lie, and the planner switches between the views.

#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <deque>

#include <fmt/format.h>

#include "starpu/data/handle.hpp"
#include "starpu/data/interfaces.hpp"
#include "starpu/layouts/array_form.hpp"

namespace sidus::detail::capi {
namespace {

/// Where a buffer that moves to and from the disk is said to be, while its children are described.
constexpr std::uintptr_t stand_in_address = std::uintptr_t{1} << 46;

/// `elsewhere` describes the parent where it has no buffer.
std::unique_ptr<handle_state> describe_child(handle_state& parent, void* on_host, void* elsewhere,
                                             starpu_data_filter& filter, unsigned id, unsigned count) {
  auto child = std::make_unique<handle_state>(
      filter.get_child_ops != nullptr ? *filter.get_child_ops(&filter, id) : *parent.ops);
  starpu_data_register_ops(child->ops);
  child->described_nodes = parent.described_nodes;
  for (unsigned node = 0; node != parent.described_nodes; ++node) {
    // In a buffer of the program's own on a device, as on the host, the children lie within their parent.
    const bool is_own = elsewhere == nullptr || (parent.target->borrowed_on >> node & 1U) != 0;
    void* const whole = node == STARPU_MAIN_RAM ? on_host : is_own ? parent.descriptor(node) : elsewhere;
    filter.filter_func(whole, child->descriptor(node), &filter, id, count);
  }
  child->parent = &parent;
  child->home = parent.lives_on_disk ? -1 : parent.home;
  child->sequential = parent.sequential;
  child->write_through = parent.write_through;
  child->reduction = parent.reduction;
  child->fold_codelet = parent.fold_codelet;
  child->fold_argument = parent.fold_argument;
  child->init_codelet = parent.init_codelet;
  child->init_argument = parent.init_argument;
  child->note_change();
  return child;
}

/// Returns none if the root is said to be at `base` only for the while, and some child needs its true
/// address.
std::vector<std::unique_ptr<data>> make_children(session& now, handle_state& parent,
                                                 starpu_data_filter& filter, unsigned count, std::byte* base,
                                                 bool is_true_base) {
  const data& whole = *parent.target;
  std::vector<std::max_align_t> on_host = parent.model();
  std::vector<std::max_align_t> blank = on_host;
  void* const elsewhere = whole.is_array                              ? blank.data()
                          : parent.described_nodes == STARPU_MAXNODES ? parent.descriptor(blank_node)
                                                                      : nullptr;
  // An ndim descriptor shares its strides with the one that it was copied from, so it gets the host's.
  if (whole.is_array && parent.ops->interfaceid == STARPU_NDIM_INTERFACE_ID)
    reinterpret_cast<starpu_ndim_interface*>(on_host.data())->ldn =
        static_cast<starpu_ndim_interface*>(parent.descriptor(STARPU_MAIN_RAM))->ldn;
  if (whole.is_array)
    point_at(parent.ops, on_host.data(), base + whole.offset,
             parent.ops->interfaceid != STARPU_NDIM_INTERFACE_ID ? whole.shape.strides() : nullptr);
  if (whole.is_array) set_lengths(parent.ops, on_host.data(), lengths_of(parent.ops, parent.descriptor(0)));

  std::vector<std::unique_ptr<data>> children;
  for (unsigned id = 0; id != count; ++id) {
    std::unique_ptr<handle_state> child =
        describe_child(parent, on_host.data(), elsewhere, filter, id, count);
    const std::optional<array_shape> array =
        !whole.is_array ? std::nullopt : as_array(child->ops, child->descriptor(STARPU_MAIN_RAM));
    const bool is_array = array && array->address != nullptr;
    if (!is_array && !is_true_base) return {};
    data& made = *children.emplace_back(
        make_data(now, std::move(child), fmt::format("{}[{}]", whole.name, id), is_array));
    made.root = whole.root;
    made.offset = is_array ? static_cast<std::size_t>(static_cast<std::byte*>(array->address) - base) : 0;
  }
  return children;
}

plan& add_plan(starpu_data_handle_t handle, starpu_data_filter* filter,
               const char* function = __builtin_FUNCTION()) {
  session& now = current(function);
  data& whole = *prepare(handle, mode::write, function).target;
  if (filter == nullptr || filter->filter_func == nullptr) refuse(function, "the filter has no filter_func");
  const unsigned count =
      filter->get_nchildren != nullptr ? filter->get_nchildren(filter, handle) : filter->nchildren;
  if (count == 0) refuse(function, "the filter has no children");
  return guarded(
      [&]() -> plan& {
        data& root = *whole.root;
        if (!root.borrowed) now.runtime->pace().before_allocation(root.bytes());
        std::vector<std::unique_ptr<data>> children;
        if (root.paging && whole.is_array)
          children = make_children(now, *handle, *filter, count,
                                   reinterpret_cast<std::byte*>(stand_in_address), false);
        if (children.empty()) {
          // The children's descriptors have the address.
          const node_access all_of_it(&root, mode::read);
          now.runtime->values().hold({&all_of_it, 1}, holder::lasting);
          if (root.paging) ++root_of(*handle).holds_for_children;
          if (!now.runtime->admissions().reserve(root)) refuse(function, now.runtime->values().no_room(root));
          children = make_children(now, *handle, *filter, count, root.host_bytes(), true);
        }
        plan& made = handle->plans.emplace_back();
        made.view.reset(new partition_state(whole));
        for (std::unique_ptr<data>& child : children) {
          handle_state& member = *made.children.emplace_back(&state_of(*child));
          member.own_plan = std::prev(handle->plans.end());
          made.view->children.push_back(now.runtime->handles().enlist(std::move(child)).release());
          if (whole.borrowed_on != 0 && member.target->is_array)
            member.change_interface(c_arrays_with_own_buffers());
          for (unsigned node = 1; whole.borrowed_on >> node != 0; ++node) {
            if ((whole.borrowed_on >> node & 1U) != 0)
              now.runtime->values().borrow_buffer(*member.target, static_cast<memory_id>(node));
          }
        }
        now.runtime->plans().attach(*made.view, whole, nowhere);
        return made;
      },
      function);
}

bool has_tasks_without_turn(const plan& view) {
  return std::ranges::any_of(view.children, [](starpu_data_handle_t child) {
    return child->claims != 1 || std::ranges::any_of(child->plans, has_tasks_without_turn);
  });
}

/// Gives each child a flag in `ends`, if that is not null. `for_host` says where the value is wanted next.
void clean_plan(handle_state& parent, std::list<plan>::iterator position, std::deque<std::atomic<bool>>* ends,
                bool for_host = false) {
  // Without sequential consistency, a task may have yet to take its place in a child's order.
  if (!is_in_kernel_or_callback()) {
    const watched_wait watched(running->runtime->stalls(), "the end of a partition");
    running->runtime->waits().until([&] { return !has_tasks_without_turn(*position); }, wait_style::polling);
  }
  if (for_host && position->view->tiles && position->view->state == partition_state::standing::writing)
    running->runtime->plans().settle(*parent.target, nowhere, true);
  for (starpu_data_handle_t child : position->children) {
    while (!child->plans.empty()) clean_plan(*child, std::prev(child->plans.end()), ends);
    end_annexes(*child, true);
  }
  if (parent.written_plan == &*position) parent.written_plan = nullptr;
  if (std::next(position) == parent.plans.end()) parent.partitioned = false;
  parent.note_change();
  plan ending = std::move(*position);
  parent.plans.erase(position);
  ending.view.reset();
  for (starpu_data_handle_t child : ending.children)
    unregister(*child, true, ends != nullptr ? &ends->emplace_back(false) : nullptr);
}

handle_state& open_parent(starpu_data_handle_t parent, const char* function = __builtin_FUNCTION()) {
  (void)current(function);
  if (checked(parent, function).is_closed) (void)prepare(parent, mode::read, function);
  return *parent;
}

std::list<plan>::iterator find_plan(starpu_data_handle_t parent, unsigned count,
                                    starpu_data_handle_t* children,
                                    const char* function = __builtin_FUNCTION()) {
  (void)open_parent(parent, function);
  const handle_state* first = children != nullptr && count != 0 ? children[0] : nullptr;
  if (first == nullptr || first->magic != handle_state::living || first->is_unregistered ||
      first->parent != parent || first->own_plan->children.size() != count ||
      first->own_plan->children.front() != first)
    refuse(function, fmt::format("those are not the children of a plan for \"{}\"", parent->target->name));
  return first->own_plan;
}

/// Once a root's last child has ended, its buffer may move again.
void let_go_for_children(handle_state& parent) {
  const node_access all_of_it(parent.target, mode::read);
  for (; parent.plans.empty() && parent.holds_for_children != 0; --parent.holds_for_children)
    parent.target->owner->values().let_go({&all_of_it, 1}, holder::lasting);
}

/// Sidus's own filters read only the descriptor of an array. The program's may read its elements too.
bool may_leave_on_devices(const handle_state& parent, const starpu_data_filter* filter) {
  const auto library_of = [](auto* function) {
    Dl_info found{};
    return dladdr(reinterpret_cast<void*>(function), &found) != 0 ? found.dli_fbase : nullptr;
  };
  return parent.target->is_array && running->runtime->workers().device_count() != 0 && filter != nullptr &&
         filter->get_nchildren == nullptr && library_of(filter->filter_func) == library_of(&add_plan);
}

void map_filter(handle_state& root, starpu_data_filter* filter) {
  if (!root.partitioned) return starpu_data_partition(&root, filter);
  for (starpu_data_handle_t child : root.plans.back().children) map_filter(*child, filter);
}

}  // namespace

void clean_plans(handle_state& parent) {
  while (!parent.plans.empty()) clean_plan(parent, std::prev(parent.plans.end()), nullptr);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_data_partition(starpu_data_handle_t parent, starpu_data_filter* filter) {
  // Earlier tasks may change what the filter reads, such as a sparse matrix's rows.
  if (!open_parent(parent).partitioned && !is_in_kernel_or_callback() &&
      guarded([&] { return has_value(*parent); })) {
    const int node = may_leave_on_devices(*parent, filter) ? STARPU_ACQUIRE_NO_NODE : STARPU_MAIN_RAM;
    starpu_data_acquire_on_node(parent, node, STARPU_R);
    starpu_data_release_on_node(parent, node);
  }
  add_plan(parent, filter);
  parent->partitioned = true;
  parent->note_change();
}

void starpu_data_unpartition(starpu_data_handle_t parent, unsigned gather_node) {
  require_may_block();
  if (!open_parent(parent).partitioned)
    refuse(__func__, fmt::format("\"{}\" is not partitioned", parent->target->name));
  std::deque<std::atomic<bool>> ends;
  guarded([&] {
    complete_view(parent->plans.back());
    clean_plan(*parent, std::prev(parent->plans.end()), &ends, gather_node == STARPU_MAIN_RAM);
  });
  for (const std::atomic<bool>& each : ends) wait_for_end(each);
  wait_for_uses(*parent);
  let_go_for_children(*parent);
  const std::uint32_t status = parent->target->status.load();
  const bool is_gathered =
      gather_node == STARPU_MAIN_RAM && (status == 0 || (status & sidus::detail::data::on_host) != 0);
  if (!is_gathered && gather_node < current().memory_nodes) starpu_data_fetch_on_node(parent, gather_node, 0);
}

void starpu_data_vmap_filters(starpu_data_handle_t root, unsigned count, va_list filters) {
  for (unsigned index = 0; index != count; ++index)
    map_filter(checked(root), va_arg(filters, starpu_data_filter*));
}

void starpu_data_map_filters(starpu_data_handle_t root, unsigned count, ...) {
  va_list filters;
  va_start(filters, count);
  starpu_data_vmap_filters(root, count, filters);
  va_end(filters);
}

void starpu_data_map_filters_parray(starpu_data_handle_t root, int count, starpu_data_filter** filters) {
  for (int index = 0; index < count; ++index) map_filter(checked(root), filters[index]);
}

void starpu_data_map_filters_array(starpu_data_handle_t root, int count, starpu_data_filter* filters) {
  for (int index = 0; index < count; ++index) map_filter(checked(root), filters + index);
}

int starpu_data_get_nb_children(starpu_data_handle_t parent) {
  return checked(parent).partitioned ? static_cast<int>(parent->plans.back().children.size()) : 0;
}

starpu_data_handle_t starpu_data_get_child(starpu_data_handle_t parent, unsigned id) {
  const auto count = static_cast<unsigned>(starpu_data_get_nb_children(parent));
  if (id >= count)
    refuse(__func__,
           fmt::format("\"{}\" has {} children, so there is no child {}", parent->target->name, count, id));
  return parent->plans.back().children[id];
}

starpu_data_handle_t starpu_data_vget_sub_data(starpu_data_handle_t root, unsigned depth, va_list ids) {
  for (; depth != 0; --depth) root = starpu_data_get_child(root, va_arg(ids, unsigned));
  return root;
}

starpu_data_handle_t starpu_data_get_sub_data(starpu_data_handle_t root, unsigned depth, ...) {
  va_list ids;
  va_start(ids, depth);
  starpu_data_handle_t found = starpu_data_vget_sub_data(root, depth, ids);
  va_end(ids);
  return found;
}

void starpu_data_partition_plan(starpu_data_handle_t parent, starpu_data_filter* filter,
                                starpu_data_handle_t* children) {
  std::ranges::copy(add_plan(parent, filter).children, children);
}

void starpu_data_partition_clean(starpu_data_handle_t parent, unsigned count,
                                 starpu_data_handle_t* children) {
  const auto position = find_plan(parent, count, children);
  guarded([&] {
    complete_view(*position);
    clean_plan(*parent, position, nullptr);
  });
}

void starpu_data_partition_clean_node(starpu_data_handle_t parent, unsigned count,
                                      starpu_data_handle_t* children, int gather_node) {
  starpu_data_partition_clean(parent, count, children);
  if (gather_node > STARPU_MAIN_RAM)
    starpu_data_prefetch_on_node(parent, static_cast<unsigned>(gather_node), 1);
}

// A view opens at its first use, so these have only their arguments to check.
void starpu_data_partition_submit(starpu_data_handle_t parent, unsigned count,
                                  starpu_data_handle_t* children) {
  (void)find_plan(parent, count, children);
}

void starpu_data_partition_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                         starpu_data_handle_t* children,
                                                         int /*sequential_consistency*/) {
  (void)find_plan(parent, count, children);
}

void starpu_data_partition_readonly_submit(starpu_data_handle_t parent, unsigned count,
                                           starpu_data_handle_t* children) {
  (void)find_plan(parent, count, children);
}

void starpu_data_partition_readonly_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                                  starpu_data_handle_t* children,
                                                                  int /*sequential_consistency*/) {
  (void)find_plan(parent, count, children);
}

void starpu_data_partition_readwrite_upgrade_submit(starpu_data_handle_t parent, unsigned count,
                                                    starpu_data_handle_t* children) {
  (void)find_plan(parent, count, children);
}

void starpu_data_partition_readonly_downgrade_submit(starpu_data_handle_t parent, unsigned count,
                                                     starpu_data_handle_t* children) {
  starpu_data_unpartition_submit(parent, count, children, -1);
}

void starpu_data_unpartition_submit(starpu_data_handle_t parent, unsigned count,
                                    starpu_data_handle_t* children, int gather_node) {
  (void)find_plan(parent, count, children);
  guarded([&] {
    complete_views(*parent);
    current().runtime->plans().settle(*parent->target, nowhere, gather_node == STARPU_MAIN_RAM);
  });
  if (gather_node > STARPU_MAIN_RAM)
    starpu_data_prefetch_on_node(parent, static_cast<unsigned>(gather_node), 1);
}

void starpu_data_unpartition_readonly_submit(starpu_data_handle_t parent, unsigned count,
                                             starpu_data_handle_t* children, int gather_node) {
  starpu_data_unpartition_submit(parent, count, children, gather_node);
}

void starpu_data_unpartition_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                           starpu_data_handle_t* children, int gather_node,
                                                           int /*sequential_consistency*/) {
  starpu_data_unpartition_submit(parent, count, children, gather_node);
}

void starpu_data_unpartition_submit_sequential_consistency_cb(starpu_data_handle_t parent, unsigned count,
                                                              starpu_data_handle_t* children, int gather_node,
                                                              int /*sequential_consistency*/,
                                                              void (*callback)(void*), void* argument) {
  starpu_data_unpartition_submit(parent, count, children, gather_node);
  starpu_task* task = has_value(*parent) ? starpu_task_create_sync(parent, STARPU_R) : starpu_task_create();
  task->callback_func = callback;
  task->callback_arg = argument;
  (void)starpu_task_submit(task);
}
