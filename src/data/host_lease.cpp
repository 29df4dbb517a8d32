#include "data/host_lease.hpp"

#include <utility>

namespace sidus::detail {

host_lease::host_lease(coherence& values, data& target, mode how, holder who, std::size_t bytes)
    : target_(&target),
      who_(who),
      image_(target.object != nullptr ? std::make_unique<image>(bytes) : nullptr) {
  if (!target.root->paging) return;
  const node_access access(&target, how);
  values.hold({&access, 1}, who);
  values_ = &values;
}

host_lease host_lease::to_read(coherence& values, data& target, holder who) {
  host_lease lease(values, target, mode::read, who, target.bytes());
  if (lease.image_) pack_object(target, lease.image_->bytes);
  return lease;
}

host_lease host_lease::to_write(coherence& values, data& target, holder who, std::size_t bytes) {
  return {values, target, mode::write, who, bytes};
}

void host_lease::commit() const {
  if (target_->object != nullptr) target_->object->unpack(image_->bytes, target_->host.address);
  if (values_ != nullptr) values_->note_filled(*target_->root);
}

void host_lease::let_go() noexcept {
  const node_access access(target_, mode::read);
  std::exchange(values_, nullptr)->let_go({&access, 1}, who_);
}

}  // namespace sidus::detail
