// A handle's descriptors, and the engine's calls of its layout's operations.

#include "starpu/data/handle.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "starpu/data/memory.hpp"
#include "starpu/layouts/array_form.hpp"
#include "starpu/layouts/multiformat.hpp"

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
  if (!target->foreign)
    capi::point_at(ops, descriptor(node), at.address, node != STARPU_MAIN_RAM ? at.strides : nullptr);
  bound_[node].store(at.address, std::memory_order_release);
}

void _starpu_data_state::attach(data& owner) {
  target = &owner;
  for (std::atomic<void*>& each : bound_) each.store(nullptr, std::memory_order_relaxed);
  is_resizable_ =
      !owner.foreign && (ops == &starpu_interface_vector_ops || ops == &starpu_interface_matrix_ops);
  if (is_resizable_) registered_ = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
}

void _starpu_data_state::become_foreign() {
  target->foreign = true;
  is_resizable_ = false;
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
  const std::uint32_t packed_ld = ops == &starpu_interface_matrix_ops ? std::max(registered_.nx, 1U) : 0;
  const capi::lengths on_host = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
  const std::lock_guard held(rebinding);
  capi::set_lengths(ops, descriptor(node), translated(on_host, registered_.ld, packed_ld));
}

void _starpu_data_state::give_lengths(unsigned node) {
  const std::uint32_t packed_ld = ops == &starpu_interface_matrix_ops ? std::max(registered_.nx, 1U) : 0;
  capi::set_lengths(ops, descriptor(STARPU_MAIN_RAM),
                    translated(capi::lengths_of(ops, descriptor(node)), packed_ld, registered_.ld));
}

std::vector<std::max_align_t> _starpu_data_state::model() const {
  std::vector<std::max_align_t> copied(stride_ / sizeof(std::max_align_t) + 1);
  std::memcpy(copied.data(),
              descriptor(target == nullptr || target->foreign ? STARPU_MAIN_RAM : capi::blank_node), stride_);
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

std::unique_ptr<sidus::detail::outside_view> _starpu_data_state::clone(data& copy) const {
  if (original_ != nullptr) {
    std::unique_ptr<outside_view> made = original_->clone_for_reduction(copy);
    static_cast<_starpu_data_state&>(*made).shared_end_ = shared_end_;
    return made;
  }
  if (ops->register_data_handle == nullptr)
    throw sidus::error("a layout without register_data_handle can be neither reduced nor used as scratch");
  auto made = std::make_unique<_starpu_data_state>(*ops);
  // A kernel may have changed the size that the host's descriptor gives.
  ops->register_data_handle(made.get(), -1, descriptor(copy.foreign ? STARPU_MAIN_RAM : capi::blank_node));
  made->described_nodes = described_nodes;
  if (!copy.foreign) capi::point_at(ops, made->descriptor(STARPU_MAIN_RAM), nullptr, copy.shape.strides());
  made->attach(copy);
  if (is_resizable_) {
    const capi::lengths now = capi::lengths_of(ops, descriptor(STARPU_MAIN_RAM));
    if (now != registered_)
      capi::set_lengths(ops, made->descriptor(STARPU_MAIN_RAM),
                        translated(now, registered_.ld, made->registered_.ld));
  }
  return made;
}

std::unique_ptr<sidus::detail::outside_view> _starpu_data_state::clone_for_reduction(data& copy) const {
  // On StarPU, a worker's descriptor is the host's, byte for byte. A layout that always has a home, or only
  // children, need not be able to register another handle. One that can unregister may own what it points to.
  const bool is_copied = (home == STARPU_MAIN_RAM || ops->register_data_handle == nullptr) &&
                         ops->unregister_data_handle == nullptr;
  if (!is_copied) return clone(copy);
  auto made = std::make_unique<_starpu_data_state>(*ops);
  for (unsigned node = 0; node != STARPU_MAXNODES; ++node)
    std::memcpy(made->descriptor(node), descriptor(STARPU_MAIN_RAM), ops->interface_size);
  made->attach(copy);
  return made;
}

std::unique_ptr<sidus::detail::outside_view> _starpu_data_state::stand_in(data& copy) const {
  auto made = std::make_unique<_starpu_data_state>(starpu_interface_void_ops);
  const _starpu_data_state* root = this;
  while (root->parent != nullptr) root = root->parent;
  if (!root->shared_end_) root->shared_end_ = std::make_shared<capi::end_notice>();
  made->shared_end_ = root->shared_end_;
  made->original_ = this;
  made->target = &copy;
  return made;
}

void* _starpu_data_state::allocate_array(std::size_t bytes) noexcept {
  const sidus::detail::scoped_flag charged(capi::is_already_counted);
  return reinterpret_cast<void*>(starpu_malloc_on_node(STARPU_MAIN_RAM, bytes));
}

void _starpu_data_state::free_array(void* buffer, std::size_t bytes) noexcept {
  starpu_free_on_node(STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(buffer), bytes);
}

bool _starpu_data_state::allocate(memory_id memory) noexcept {
  if (ops->allocate_data_on_node == nullptr)
    capi::refuse("allocate_data_on_node",
                 fmt::format("\"{}\" needs a buffer, but its layout lacks this operation", target->name));
  const sidus::detail::scoped_flag charged(capi::is_already_counted);
  unconverted &= ~sidus::detail::status_bit(memory);
  return ops->allocate_data_on_node(descriptor(static_cast<unsigned>(memory)),
                                    static_cast<unsigned>(memory)) >= 0;
}

void _starpu_data_state::free(memory_id memory) noexcept {
  if (ops->free_data_on_node != nullptr)
    ops->free_data_on_node(descriptor(static_cast<unsigned>(memory)), static_cast<unsigned>(memory));
}

void _starpu_data_state::copy(memory_id from, memory_id to, sidus::detail::stream& line) {
  const auto source = static_cast<unsigned>(from);
  const auto destination = static_cast<unsigned>(to);
  capi::copy_descriptors(*ops, descriptor(source), source, descriptor(destination), destination, &line);
  if (ops->is_multiformat != 0) capi::convert_after_copy(*this, source, destination, line);
}

bool _starpu_data_state::can_pack() const {
  return ops->pack_data != nullptr && (ops->peek_data != nullptr || ops->unpack_data != nullptr);
}

std::vector<std::byte> _starpu_data_state::pack() {
  void* buffer = nullptr;
  starpu_ssize_t bytes = 0;
  if (ops->pack_data(this, STARPU_MAIN_RAM, &buffer, &bytes) < 0 || bytes < 0 ||
      (buffer == nullptr && bytes != 0))
    capi::refuse("pack_data", fmt::format("it failed for \"{}\"", target->name));
  std::vector<std::byte> packed(static_cast<std::byte*>(buffer), static_cast<std::byte*>(buffer) + bytes);
  starpu_free_on_node_flags(STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(buffer), packed.size(), 0);
  return packed;
}

void _starpu_data_state::unpack(std::span<const std::byte> packed) {
  if (ops->peek_data != nullptr) {
    ops->peek_data(this, STARPU_MAIN_RAM, const_cast<std::byte*>(packed.data()), packed.size());
    return;
  }
  void* buffer = nullptr;
  if (starpu_malloc_flags(&buffer, packed.size(), 0) != 0) throw std::bad_alloc();
  std::ranges::copy(packed, static_cast<std::byte*>(buffer));
  ops->unpack_data(this, STARPU_MAIN_RAM, buffer, packed.size());
}

namespace sidus::detail::capi {

std::unique_ptr<data> make_data(session& now, std::unique_ptr<handle_state> state, std::string_view name,
                                bool may_be_array) {
  const std::optional<array_shape> array =
      may_be_array ? as_array(state->ops, state->descriptor(STARPU_MAIN_RAM)) : std::nullopt;
  const std::size_t bytes = array ? 0 : std::max<std::size_t>(1, starpu_data_get_alloc_size(state.get()));
  const layout shape = array ? layout(array->element_bytes, {array->extents.data(), array->rank},
                                      {array->strides.data(), array->rank})
                             : layout(1, {&bytes, 1}, {});
  auto made = std::make_unique<data>(now.runtime, label(name, nowhere), shape, nullptr);
  made->foreign = !array;
  if (state->home == STARPU_MAIN_RAM && state->parent == nullptr) {
    made->borrowed = true;
    made->host.address = array ? array->address : made.get();
  }
  made->swaps_to_home = state->lives_on_disk;
  state->attach(*made);
  made->outside = std::move(state);
  return made;
}

}  // namespace sidus::detail::capi
