#pragma once

// What the engine needs from each kind of data: to allocate it, copy it, turn it into bytes, and describe
// another like it. Arrays and packed objects implement this here, and a C program's layouts in
// src/starpu/data. The engine decides when, and the interface knows how.
//
// An interface has no state, and serves all the handles of its kind. Only allocation and copies reach it, so
// a task on an array that is on the host never does. Any function but an array's may reach the program's own
// code, which may call Sidus, so the caller holds no lock.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "data/layout.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

class buffer_pool;
class host_memory;
class stream;

/// A handle's value as consecutive bytes, for one copy, message or write to a disk. The handle is held on the
/// host during each call, and any of them may throw. The bytes last as long as the image, which may outlive
/// the handle.
class packed_image {
 public:
  virtual ~packed_image() = default;

  [[nodiscard]] virtual std::span<std::byte> pack() = 0;

  /// The most bytes that `make_room` may be asked for.
  [[nodiscard]] virtual std::size_t capacity() const { return std::numeric_limits<std::size_t>::max(); }
  /// Returns where to put the bytes of a new value.
  [[nodiscard]] virtual std::span<std::byte> make_room(std::size_t bytes) = 0;
  /// Makes those bytes the handle's value.
  virtual void unpack() = 0;
};

/// What an interface keeps with one handle, such as a C program's descriptors.
class interface_state {
 public:
  virtual ~interface_state() = default;
};

/// Where the pager puts a value, if not in a slot of its own disk.
enum class swap_target : std::uint8_t {
  none,
  /// A buffer that the layout allocates on one of the program's disks.
  disk,
  /// The program's own buffer on a disk or a device.
  home,
};

class SIDUS_INTERNAL data_interface {
 public:
  /// Whether the host buffer holds the elements that `data::shape` describes, so that the engine can copy any
  /// region of it.
  const bool is_array;
  /// Whether buffers on devices are filled by `copy`. If not, they hold the packed value, and the engine
  /// copies that.
  const bool manages_devices;
  /// Whether only the program's functions understand it. The shape then only gives a size, and addresses are
  /// mere tokens.
  [[nodiscard]] bool is_opaque() const { return !is_array && manages_devices; }

  // Allocating. One thread at a time allocates or frees a handle's buffer in one memory.

  /// Sets `root.host.address`. Returns false if there is no room.
  [[nodiscard]] virtual bool allocate_on_host(data& root, host_memory& memory) const = 0;
  virtual void free_on_host(data& root, void* buffer, host_memory& memory) const = 0;
  /// Returns null if there is no room, or if the value has no bytes.
  [[nodiscard]] virtual void* allocate_on_device(data& target, memory_id memory, buffer_pool& pool) const;
  virtual void free_on_device(data& target, void* buffer, memory_id memory, buffer_pool& pool) const;

  // Copying.

  /// Copies one handle's value into another of its kind and extents. Both are held on the host.
  virtual void copy_on_host(data& from, data& to) const;
  /// Starts a copy between the host and a device, in that device's stream. Only if `manages_devices`.
  virtual void copy(data& /*target*/, memory_id /*from*/, memory_id /*to*/, stream& /*line*/) const {}

  // Packing.

  [[nodiscard]] virtual bool can_pack(const data& /*target*/) const { return true; }
  [[nodiscard]] virtual std::unique_ptr<packed_image> image_of(data& target) const = 0;

  // Describing.

  /// Gives `fresh`, which has the model's extents and no value, its interface and that one's state.
  virtual void describe_like(const data& /*model*/, data& /*fresh*/) const {}
  /// The same for a handle that never has a buffer, and only serves as a model in its turn. It calls none of
  /// the program's functions, and `model` outlives it.
  virtual void describe_stand_in(const data& /*model*/, data& /*fresh*/) const {}

  // Swapping. The pager prefers this to writing the packed value on its own disk.

  [[nodiscard]] virtual swap_target swaps_to(const data& /*root*/) const { return swap_target::none; }
  /// Copies the host buffer there. Returns false if there is no room.
  [[nodiscard]] virtual bool swap_out(data& /*root*/) const { return false; }
  virtual void swap_in(data& /*root*/) const {}
  /// The copy that `swap_out` made will not be read.
  virtual void forget_swapped(data& /*root*/) const noexcept {}

 protected:
  constexpr data_interface(bool array, bool on_devices) : is_array(array), manages_devices(on_devices) {}
  ~data_interface() = default;
};

/// Strided elements, as `layout` describes them.
class SIDUS_INTERNAL array_interface : public data_interface {
 public:
  constexpr explicit array_interface(bool on_devices = false) : data_interface(true, on_devices) {}

  [[nodiscard]] bool allocate_on_host(data& root, host_memory& memory) const override;
  void free_on_host(data& root, void* buffer, host_memory& memory) const override;
  void copy_on_host(data& from, data& to) const override;
  [[nodiscard]] std::unique_ptr<packed_image> image_of(data& target) const override;
};

/// A C++ object whose type specialises `packing`. Its functions are in `data::object`.
class SIDUS_INTERNAL object_interface final : public data_interface {
 public:
  constexpr object_interface() : data_interface(false, false) {}

  [[nodiscard]] bool allocate_on_host(data& root, host_memory& memory) const override;
  void free_on_host(data& root, void* buffer, host_memory& memory) const override;
  [[nodiscard]] std::unique_ptr<packed_image> image_of(data& target) const override;
};

SIDUS_INTERNAL inline constexpr array_interface plain_arrays;
SIDUS_INTERNAL inline constexpr object_interface packed_objects;

/// The image of the elements that a shape selects in an array's host buffer. Contiguous ones are not copied.
class SIDUS_INTERNAL array_image : public packed_image {
 public:
  explicit array_image(data& target) : target_(target) {}

  [[nodiscard]] std::span<std::byte> pack() override;
  [[nodiscard]] std::size_t capacity() const override;
  [[nodiscard]] std::span<std::byte> make_room(std::size_t bytes) override;
  void unpack() override;

 protected:
  [[nodiscard]] std::span<std::byte> pack_elements(const layout& shape);
  /// The elements that so many bytes go to.
  [[nodiscard]] virtual const layout& shape_for(std::size_t bytes) const;

 private:
  data& target_;
  std::vector<std::byte> packed_;
};

}  // namespace sidus::detail
