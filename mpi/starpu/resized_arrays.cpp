// How a vector or a matrix becomes a message once a kernel has changed its lengths.

#include <fmt/core.h>

#include <array>
#include <vector>

#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

class resized_packer final : public packer {
 public:
  explicit resized_packer(const handle_state& handle)
      : target_(*handle.target), lengths_(lengths_of(handle.ops, handle.descriptor(STARPU_MAIN_RAM))) {}

  std::span<std::byte> outgoing() override {
    const layout shape = current_shape();
    if (shape.contiguous()) return {target_.host_bytes(), shape.packed_bytes()};
    packed_.resize(shape.packed_bytes());
    shape.pack(target_.host_bytes(), 0, packed_);
    return packed_;
  }

  std::span<std::byte> incoming(std::size_t bytes) override {
    const layout shape = shape_for(bytes);
    if (bytes > shape.packed_bytes())
      throw error(
          fmt::format("the message has {} bytes, but the handle has {}", bytes, shape.packed_bytes()));
    if (shape.contiguous()) return {target_.host_bytes(), bytes};
    packed_.resize(bytes);
    return packed_;
  }

  void commit() override {
    if (!packed_.empty()) shape_for(packed_.size()).unpack(packed_, 0, target_.host_bytes());
  }

 private:
  [[nodiscard]] layout current_shape() const {
    const std::array<std::size_t, 2> extents{lengths_.nx, lengths_.ny};
    const std::array<std::size_t, 2> strides{1, lengths_.ny > 1 ? lengths_.ld : std::max(lengths_.nx, 1U)};
    return {target_.shape.element_bytes(), extents, strides};
  }

  /// A message that is too long for the new lengths may still fit those that were registered.
  [[nodiscard]] layout shape_for(std::size_t message_bytes) const {
    const layout current = current_shape();
    return message_bytes <= current.packed_bytes() ? current : target_.shape;
  }

  data& target_;
  const lengths lengths_;
  std::vector<std::byte> packed_;
};

}  // namespace

std::unique_ptr<packer> make_resized_packer(const handle_state& handle) {
  return std::make_unique<resized_packer>(handle);
}

}  // namespace sidus::detail::capi
