#include "data/data_interface.hpp"

#include <algorithm>

#include "data/host_memory.hpp"

namespace sidus::detail {
namespace {

class object_image final : public packed_image {
 public:
  explicit object_image(data& target) : target_(target) {}

  std::span<std::byte> pack() override {
    bytes_.resize(target_.bytes());
    pack_object(target_, bytes_);
    return bytes_;
  }
  std::span<std::byte> make_room(std::size_t bytes) override {
    bytes_.resize(bytes);
    return bytes_;
  }
  void unpack() override { target_.object->unpack(bytes_, target_.host.address); }

 private:
  data& target_;
  std::vector<std::byte> bytes_;
};

}  // namespace

void* data_interface::allocate_on_device(data& target, memory_id /*memory*/, buffer_pool& pool) const {
  return target.bytes() != 0 ? pool.allocate(target.bytes()) : nullptr;
}

void data_interface::free_on_device(data& /*target*/, void* buffer, memory_id /*memory*/,
                                    buffer_pool& pool) const {
  if (buffer != nullptr) pool.free(buffer);
}

void data_interface::copy_on_host(data& from, data& to) const {
  const std::unique_ptr<packed_image> source = image_of(from);
  const std::unique_ptr<packed_image> destination = to.interface->image_of(to);
  const std::span<const std::byte> bytes = source->pack();
  std::ranges::copy(bytes, destination->make_room(bytes.size()).begin());
  destination->unpack();
}

bool array_interface::allocate_on_host(data& root, host_memory& memory) const {
  return root.bytes() == 0 || (root.host.address = memory.allocate_array(root)) != nullptr;
}

void array_interface::free_on_host(data& root, void* buffer, host_memory& memory) const {
  memory.free_array(root, buffer);
}

void array_interface::copy_on_host(data& from, data& to) const {
  const layout& shape = from.shape;
  for (std::size_t run = 0; run != shape.run_count(); ++run) {
    to.shape.unpack({from.host_bytes() + shape.run_offset(run), shape.run_bytes()}, run * shape.run_bytes(),
                    to.host_bytes());
  }
}

std::unique_ptr<packed_image> array_interface::image_of(data& target) const {
  return std::make_unique<array_image>(target);
}

bool object_interface::allocate_on_host(data& root, host_memory& /*memory*/) const try {
  root.host.address = root.object->create();
  return true;
} catch (...) {
  return false;
}

void object_interface::free_on_host(data& root, void* buffer, host_memory& /*memory*/) const {
  root.object->destroy(buffer);
}

std::unique_ptr<packed_image> object_interface::image_of(data& target) const {
  return std::make_unique<object_image>(target);
}

std::span<std::byte> array_image::pack() { return pack_elements(target_.shape); }

std::span<std::byte> array_image::pack_elements(const layout& shape) {
  if (shape.contiguous()) return {target_.host_bytes(), shape.packed_bytes()};
  packed_.resize(shape.packed_bytes());
  shape.pack(target_.host_bytes(), 0, packed_);
  return packed_;
}

std::size_t array_image::capacity() const { return target_.shape.packed_bytes(); }

const layout& array_image::shape_for(std::size_t /*bytes*/) const { return target_.shape; }

std::span<std::byte> array_image::make_room(std::size_t bytes) {
  if (shape_for(bytes).contiguous()) return {target_.host_bytes(), bytes};
  packed_.resize(bytes);
  return packed_;
}

void array_image::unpack() {
  if (!packed_.empty()) shape_for(packed_.size()).unpack(packed_, 0, target_.host_bytes());
}

}  // namespace sidus::detail
