#include "starpu/data/interfaces.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "starpu/data/disks.hpp"
#include "starpu/data/memory.hpp"

namespace sidus::detail::capi {
namespace {

/// The state of a handle that is held on the host, with its descriptor there right.
handle_state& bound_on_host(data& target) {
  handle_state& handle = state_of(target);
  if (target.is_array) handle.bind(STARPU_MAIN_RAM, target.host);
  return handle;
}

class layout_image final : public packed_image {
 public:
  explicit layout_image(data& target) : target_(target) {}
  ~layout_image() override {
    if (packed_ != nullptr)
      starpu_free_on_node_flags(STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(packed_), size_, 0);
  }
  layout_image(const layout_image&) = delete;
  layout_image& operator=(const layout_image&) = delete;

  std::span<std::byte> pack() override {
    handle_state& handle = bound_on_host(target_);
    if (handle.ops->pack_data == nullptr) throw error("its layout has no pack_data");
    starpu_ssize_t bytes = 0;
    if (handle.ops->pack_data(&handle, STARPU_MAIN_RAM, &packed_, &bytes) < 0 || bytes < 0 ||
        (bytes != 0 && packed_ == nullptr))
      throw error("its pack_data gave no buffer");
    size_ = static_cast<std::size_t>(bytes);
    return {static_cast<std::byte*>(packed_), size_};
  }

  std::span<std::byte> make_room(std::size_t bytes) override {
    const starpu_data_interface_ops& ops = *state_of(target_).ops;
    if (ops.peek_data == nullptr && ops.unpack_data == nullptr)
      throw error("its layout has no peek_data or unpack_data");
    size_ = bytes;
    if (starpu_malloc_flags(&packed_, std::max<std::size_t>(bytes, 1), 0) != 0)
      throw error(fmt::format("there is no memory for its {} packed bytes", bytes));
    return {static_cast<std::byte*>(packed_), size_};
  }

  void unpack() override {
    handle_state& handle = bound_on_host(target_);
    if (handle.ops->peek_data != nullptr) {
      handle.ops->peek_data(&handle, STARPU_MAIN_RAM, packed_, size_);
    } else {
      handle.ops->unpack_data(&handle, STARPU_MAIN_RAM, std::exchange(packed_, nullptr), size_);
    }
  }

 private:
  data& target_;
  void* packed_ = nullptr;
  std::size_t size_ = 0;
};

/// Returns a token for the buffer, or null if there is no room.
void* allocate_by_layout(data& target, memory_id memory) {
  handle_state& handle = state_of(target);
  if (handle.ops->allocate_data_on_node == nullptr)
    refuse("allocate_data_on_node",
           fmt::format("\"{}\" needs a buffer, but its layout lacks this operation", target.name));
  const scoped_flag charged(is_already_counted);
  handle.unconverted &= ~status_bit(memory);
  const auto node = static_cast<unsigned>(memory);
  return handle.ops->allocate_data_on_node(handle.descriptor(node), node) >= 0 ? &target : nullptr;
}

void free_by_layout(data& target, memory_id memory) {
  const handle_state& handle = state_of(target);
  const auto node = static_cast<unsigned>(memory);
  if (handle.ops->free_data_on_node != nullptr) handle.ops->free_data_on_node(handle.descriptor(node), node);
}

/// What all C handles have in common: descriptors, and a layout's operations for devices and disks.
template <class Base>
class with_descriptors : public Base {
 public:
  template <class... Traits>
  constexpr explicit with_descriptors(Traits... traits) : Base(traits...) {}

  [[nodiscard]] void* allocate_on_device(data& target, memory_id memory, buffer_pool& pool) const final {
    return this->manages_devices ? allocate_by_layout(target, memory)
                                 : Base::allocate_on_device(target, memory, pool);
  }
  void free_on_device(data& target, void* buffer, memory_id memory, buffer_pool& pool) const final {
    this->manages_devices ? free_by_layout(target, memory)
                          : Base::free_on_device(target, buffer, memory, pool);
  }
  void copy(data& target, memory_id from, memory_id to, stream& line) const final {
    handle_state& handle = bound_on_host(target);
    const auto source = static_cast<unsigned>(from);
    const auto destination = static_cast<unsigned>(to);
    copy_descriptors(*handle.ops, handle.descriptor(source), source, handle.descriptor(destination),
                     destination, &line);
    if (handle.ops->is_multiformat != 0) convert_after_copy(handle, source, destination, line);
  }

  void describe_like(const data& model, data& fresh) const final {
    state_of(model).clone(fresh, {c_arrays(), opaque_layouts()});
  }
  void describe_stand_in(const data& model, data& fresh) const final {
    state_of(model).stand_in(fresh, {c_arrays(), opaque_layouts()});
  }

  [[nodiscard]] swap_target swaps_to(const data& root) const final {
    if (root.swaps_to_home) return swap_target::home;
    return !this->is_array && can_swap_to_disk(state_of(root)) ? swap_target::disk : swap_target::none;
  }
  [[nodiscard]] bool swap_out(data& root) const final { return capi::swap_out(state_of(root)); }
  void swap_in(data& root) const final { capi::swap_in(state_of(root)); }
  void forget_swapped(data& root) const noexcept final { capi::forget_swapped(state_of(root)); }
};

class c_array_interface final : public with_descriptors<array_interface> {
 public:
  constexpr explicit c_array_interface(bool on_devices) : with_descriptors(on_devices) {}

  [[nodiscard]] bool allocate_on_host(data& root, host_memory& memory) const override {
    root.from_own_allocator = memory.has_own_allocator() && root.bytes() != 0;
    if (!root.from_own_allocator) return array_interface::allocate_on_host(root, memory);
    const scoped_flag charged(is_already_counted);
    root.host.address = reinterpret_cast<void*>(starpu_malloc_on_node(STARPU_MAIN_RAM, root.bytes()));
    return root.host.address != nullptr;
  }
  void free_on_host(data& root, void* buffer, host_memory& memory) const override {
    if (!root.from_own_allocator) return array_interface::free_on_host(root, buffer, memory);
    starpu_free_on_node(STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(buffer), root.bytes());
  }
};

class layout_interface final : public with_descriptors<data_interface> {
 public:
  constexpr layout_interface() : with_descriptors(false, true) {}

  [[nodiscard]] bool allocate_on_host(data& root, host_memory& /*memory*/) const override {
    return (root.host.address = allocate_by_layout(root, memory_id::host)) != nullptr;
  }
  void free_on_host(data& root, void* /*buffer*/, host_memory& /*memory*/) const override {
    free_by_layout(root, memory_id::host);
  }
  [[nodiscard]] bool can_pack(const data& target) const override {
    const starpu_data_interface_ops& ops = *state_of(target).ops;
    return ops.pack_data != nullptr && (ops.peek_data != nullptr || ops.unpack_data != nullptr);
  }
  [[nodiscard]] std::unique_ptr<packed_image> image_of(data& target) const override {
    return image_by_layout(target);
  }
};

constexpr c_array_interface arrays_in_engine_buffers(false);
constexpr c_array_interface arrays_in_own_buffers(true);
constexpr layout_interface programs_layouts;

}  // namespace

const data_interface& c_arrays() { return arrays_in_engine_buffers; }
const data_interface& c_arrays_with_own_buffers() { return arrays_in_own_buffers; }
const data_interface& opaque_layouts() { return programs_layouts; }

std::unique_ptr<data> make_data(session& now, std::unique_ptr<handle_state> state, std::string_view name,
                                bool may_be_array) {
  const std::optional<array_shape> array =
      may_be_array ? as_array(state->ops, state->descriptor(STARPU_MAIN_RAM)) : std::nullopt;
  const std::size_t bytes = array ? 0 : std::max<std::size_t>(1, starpu_data_get_alloc_size(state.get()));
  const layout shape = array ? layout(array->element_bytes, {array->extents.data(), array->rank},
                                      {array->strides.data(), array->rank})
                             : layout(1, {&bytes, 1}, {});
  auto made = std::make_unique<data>(now.runtime, label(name, nowhere), shape, nullptr);
  if (state->home == STARPU_MAIN_RAM && state->parent == nullptr) {
    made->borrowed = true;
    made->host.address = array ? array->address : made.get();
  }
  made->swaps_to_home = state->lives_on_disk;
  handle_state::attach(std::move(state), *made, array ? c_arrays() : opaque_layouts());
  return made;
}

std::unique_ptr<packed_image> image_by_layout(data& target) { return std::make_unique<layout_image>(target); }

}  // namespace sidus::detail::capi
