#include "starpu/data/handle.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "starpu/layouts/array_form.hpp"

namespace capi = sidus::detail::capi;
using sidus::detail::data;

/// Wakes the thread that is unregistering a handle, if one is, as it goes.
class capi::end_notice {
 public:
  explicit end_notice(std::atomic<bool>* flag = nullptr) : ended(flag) {}
  ~end_notice() {
    if (ended == nullptr) return;
    doorbell& news = running->runtime->room().news;
    ended->store(true);
    news.ring();
  }
  end_notice(const end_notice&) = delete;
  end_notice& operator=(const end_notice&) = delete;

  std::atomic<bool>* ended;
};

_starpu_data_state::_starpu_data_state(starpu_data_interface_ops& operations)
    : stride_((std::max<std::size_t>(operations.interface_size, 1) + alignof(std::max_align_t) - 1) &
              ~(alignof(std::max_align_t) - 1)),
      descriptors_(std::make_unique<std::byte[]>(stride_ * STARPU_MAXNODES)),
      ops(&operations) {
  for (unsigned node = 0; ops->init != nullptr && node != STARPU_MAXNODES; ++node)
    ops->init(descriptor(node));
}

_starpu_data_state::~_starpu_data_state() {
  target = nullptr;
  magic = living;
  if (ops->unregister_data_handle != nullptr) ops->unregister_data_handle(this);
  mpi.reset();
  // Volatile, or the store would be dropped as dead.
  *static_cast<volatile std::uint32_t*>(&magic) = 0;
  if (ended == nullptr) return;
  const capi::end_notice at_once(shared_end_ ? nullptr : ended);
  if (shared_end_) shared_end_->ended = ended;
}

// Inlined, it makes g++ take the pair for mismatched.
[[gnu::noinline]] void* _starpu_data_state::operator new(std::size_t bytes) { return ::operator new(bytes); }

[[gnu::noinline]] void _starpu_data_state::operator delete(void* block) noexcept {
  static constinit std::array<std::atomic<void*>, 1024> kept{};
  static constinit std::atomic<std::size_t> next{0};
  ::operator delete(kept[next.fetch_add(1, std::memory_order_relaxed) % kept.size()].exchange(block));
}

void _starpu_data_state::rebind(unsigned node, const sidus::detail::binding& at) {
  const std::lock_guard held(rebinding);
  if (bound_[node].load(std::memory_order_relaxed) == at.address) return;
  if (node == STARPU_MAIN_RAM ? target->is_array : !target->interface->manages_devices)
    capi::point_at(ops, descriptor(node), at.address, node != STARPU_MAIN_RAM ? at.strides : nullptr);
  bound_[node].store(at.address, std::memory_order_release);
}

void _starpu_data_state::attach(std::unique_ptr<_starpu_data_state> state, data& owner,
                                const sidus::detail::data_interface& interface) {
  state->target = &owner;
  for (std::atomic<void*>& each : state->bound_) each.store(nullptr, std::memory_order_relaxed);
  state->is_resizable_ =
      state->ops == &starpu_interface_vector_ops || state->ops == &starpu_interface_matrix_ops;
  state->change_interface(interface);
  if (state->is_resizable_)
    state->registered_ = capi::lengths_of(state->ops, state->descriptor(STARPU_MAIN_RAM));
  owner.description = std::move(state);
}

void _starpu_data_state::change_interface(const sidus::detail::data_interface& interface) {
  target->set_interface(interface);
  is_resizable_ = is_resizable_ && interface.is_array;
}

capi::lengths _starpu_data_state::translated(capi::lengths from, std::uint32_t from_ld,
                                             std::uint32_t to_ld) const {
  // The engine copies the elements that were registered, whatever the lengths have become.
  const bool is_contiguous = target->shape.contiguous();
  const bool fits = is_contiguous
                        ? std::size_t{from.nx} * from.ny <= std::size_t{registered_.nx} * registered_.ny
                        : from.nx <= registered_.nx && from.ny <= registered_.ny && from.ld == from_ld;
  if (!fits) {
    sidus::detail::fatal(sidus::detail::located_on_rank(
        fmt::format("\"{}\" was changed to {} by {} elements, which do not lie within the {} by {} that were "
                    "registered; register it with a larger allocsize",
                    target->name, from.nx, from.ny, registered_.nx, registered_.ny)));
  }
  if (from.ld == from_ld) from.ld = to_ld;
  return from;
}

void _starpu_data_state::take_lengths(unsigned node) {
  if (target->interface->manages_devices) return;  // Its layout's copy method carries them.
  const std::uint32_t packed_ld = ops == &starpu_interface_matrix_ops ? std::max(registered_.nx, 1U) : 0;
  const capi::lengths on_host = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
  const std::lock_guard held(rebinding);
  capi::set_lengths(ops, descriptor(node), translated(on_host, registered_.ld, packed_ld));
}

void _starpu_data_state::give_lengths(unsigned node) {
  if (target->interface->manages_devices) return;
  const std::uint32_t packed_ld = ops == &starpu_interface_matrix_ops ? std::max(registered_.nx, 1U) : 0;
  capi::set_lengths(ops, descriptor(STARPU_MAIN_RAM),
                    translated(capi::lengths_of(ops, descriptor(node)), packed_ld, registered_.ld));
}

std::vector<std::max_align_t> _starpu_data_state::model() const {
  std::vector<std::max_align_t> copied(stride_ / sizeof(std::max_align_t) + 1);
  std::memcpy(copied.data(),
              descriptor(target == nullptr || !target->is_array ? STARPU_MAIN_RAM : capi::blank_node),
              stride_);
  if (!is_resizable_) return copied;
  capi::lengths now = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
  now.ld = capi::lengths_of(ops, copied.data()).ld;
  capi::set_lengths(ops, copied.data(), now);
  return copied;
}

void* _starpu_data_state::pointer_on(unsigned node) {
  if (ops->to_pointer != nullptr) return ops->to_pointer(descriptor(node), node);
  return ops->handle_to_pointer != nullptr ? ops->handle_to_pointer(this, node) : nullptr;
}

void _starpu_data_state::clone(data& copy, const capi::clone_interfaces& interfaces) const {
  if (original_ != nullptr) {
    original_->clone_for_reduction(copy, interfaces);
    capi::state_of(copy).shared_end_ = shared_end_;
    return;
  }
  if (ops->register_data_handle == nullptr)
    throw sidus::error("a layout without register_data_handle can be neither reduced nor used as scratch");
  const bool is_array = target->is_array;
  auto fresh = std::make_unique<_starpu_data_state>(*ops);
  _starpu_data_state& made = *fresh;
  // A kernel may have changed the size that the host's descriptor gives.
  ops->register_data_handle(&made, -1, descriptor(is_array ? capi::blank_node : STARPU_MAIN_RAM));
  made.described_nodes = described_nodes;
  if (is_array) capi::point_at(ops, made.descriptor(STARPU_MAIN_RAM), nullptr, copy.shape.strides());
  attach(std::move(fresh), copy, is_array ? interfaces.array : interfaces.opaque);
  if (!is_resized()) return;
  const capi::lengths now = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
  capi::set_lengths(ops, made.descriptor(STARPU_MAIN_RAM),
                    translated(now, registered_.ld, made.registered_.ld));
}

void _starpu_data_state::clone_for_reduction(data& copy, const capi::clone_interfaces& interfaces) const {
  // On StarPU, a worker's descriptor is the host's, byte for byte. A layout that always has a home, or only
  // children, need not be able to register another handle. One that can unregister may own what it points to.
  const bool is_copied = (home == STARPU_MAIN_RAM || ops->register_data_handle == nullptr) &&
                         ops->unregister_data_handle == nullptr && !target->is_array;
  if (!is_copied) return clone(copy, interfaces);
  auto made = std::make_unique<_starpu_data_state>(*ops);
  for (unsigned node = 0; node != STARPU_MAXNODES; ++node)
    std::memcpy(made->descriptor(node), descriptor(STARPU_MAIN_RAM), ops->interface_size);
  attach(std::move(made), copy, interfaces.opaque);
}

void _starpu_data_state::stand_in(data& copy, const capi::clone_interfaces& interfaces) {
  auto made = std::make_unique<_starpu_data_state>(starpu_interface_void_ops);
  std::shared_ptr<capi::end_notice>& family_end = capi::root_of(*this).shared_end_;
  if (!family_end) family_end = std::make_shared<capi::end_notice>();
  made->shared_end_ = family_end;
  made->original_ = this;
  attach(std::move(made), copy, interfaces.opaque);
}
