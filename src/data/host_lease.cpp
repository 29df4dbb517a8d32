#include "data/host_lease.hpp"

#include <utility>

namespace sidus::detail {

host_lease::host_lease(coherence& values, data& target, mode how, holder who) : target_(&target), who_(who) {
  if (!target.root->paging) return;
  const node_access access(&target, how);
  values.hold({&access, 1}, who);
  values_ = &values;
}

void host_lease::open_image(packed_image* image, std::optional<std::size_t> incoming_bytes) {
  if (image == nullptr && (target_->is_array || target_->interface->is_opaque())) return;
  std::unique_ptr<packed_image> owned = image == nullptr ? target_->interface->image_of(*target_) : nullptr;
  if (owned) image = owned.get();
  const std::span<std::byte> bytes = incoming_bytes ? image->make_room(*incoming_bytes) : image->pack();
  const std::size_t size = bytes.size();
  packed_ = std::make_unique<packed_bytes>(
      packed_bytes{std::move(owned), image, bytes.data(), layout(1, {&size, 1}, {})});
}

host_lease host_lease::to_read(coherence& values, data& target, holder who) {
  host_lease lease(values, target, mode::read, who);
  lease.open_image(nullptr, std::nullopt);
  return lease;
}

host_lease host_lease::to_write(coherence& values, data& target, holder who, std::size_t bytes) {
  host_lease lease(values, target, mode::write, who);
  lease.open_image(nullptr, bytes);
  return lease;
}

host_lease host_lease::to_send(coherence& values, data& target, packed_image* image) {
  host_lease lease(values, target, mode::read, holder::lasting);
  lease.open_image(image, std::nullopt);
  return lease;
}

host_lease host_lease::to_receive(coherence& values, data& target, packed_image* image, std::size_t bytes) {
  host_lease lease(values, target, mode::write, holder::lasting);
  values.claim_host(target);
  lease.open_image(image, bytes);
  return lease;
}

void host_lease::commit() const {
  if (packed_) packed_->image->unpack();
  if (values_ != nullptr) values_->note_filled(*target_->root);
}

void host_lease::let_go() noexcept {
  const node_access access(target_, mode::read);
  std::exchange(values_, nullptr)->let_go({&access, 1}, who_);
}

}  // namespace sidus::detail
