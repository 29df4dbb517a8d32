// How a vector or a matrix becomes a message once a kernel has changed its lengths.

#include <algorithm>
#include <array>

#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

layout current_shape(const handle_state& handle) {
  const lengths now = lengths_of(handle.ops, handle.descriptor(STARPU_MAIN_RAM));
  const std::array<std::size_t, 2> extents{now.nx, now.ny};
  const std::array<std::size_t, 2> strides{1, now.ny > 1 ? now.ld : std::max(now.nx, 1U)};
  return {handle.target->shape.element_bytes(), extents, strides};
}

class resized_image final : public array_image {
 public:
  resized_image(const handle_state& handle, std::size_t* sent_bytes, std::atomic<std::size_t>* counter)
      : array_image(*handle.target),
        current_(current_shape(handle)),
        sent_bytes_(sent_bytes),
        counter_(counter) {}

  [[nodiscard]] std::size_t bytes() const { return current_.packed_bytes(); }
  std::span<std::byte> pack() override {
    if (sent_bytes_ != nullptr) *sent_bytes_ = bytes();
    if (counter_ != nullptr) *counter_ += bytes() - array_image::capacity();  // It may wrap.
    return pack_elements(current_);
  }
  [[nodiscard]] std::size_t capacity() const override { return std::max(bytes(), array_image::capacity()); }

 private:
  /// A message that is too long for the new lengths may still fit those that were registered.
  [[nodiscard]] const layout& shape_for(std::size_t message_bytes) const override {
    return message_bytes <= bytes() ? current_ : array_image::shape_for(message_bytes);
  }

  const layout current_;
  std::size_t* sent_bytes_;
  std::atomic<std::size_t>* counter_;
};

}  // namespace

std::unique_ptr<packed_image> make_resized_packer(const handle_state& handle, std::size_t* bytes,
                                                  std::atomic<std::size_t>* counter) {
  return std::make_unique<resized_image>(handle, bytes, counter);
}

}  // namespace sidus::detail::capi
