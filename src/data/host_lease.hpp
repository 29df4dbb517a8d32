#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "data/coherence.hpp"

namespace sidus::detail {

/// The host's side of a copy or a message: a handle's value as bytes that stay where they are while this
/// lives. Unless they are the elements of an array, they are a packed image. The caller has the right to the
/// host buffer, and ends the lease before giving that up.
class SIDUS_INTERNAL host_lease {
 public:
  /// Both throw if there is no memory, or if the disk or a `packing` fails. Only an object's size may differ
  /// from its last.
  [[nodiscard]] static host_lease to_read(coherence& values, data& target, holder who);
  [[nodiscard]] static host_lease to_write(coherence& values, data& target, holder who, std::size_t bytes);
  /// The same for a message. Its `image`, which outlives the lease, may be null unless the handle is opaque.
  /// Receiving makes the host the value's only holder.
  [[nodiscard]] static host_lease to_send(coherence& values, data& target, packed_image* image);
  [[nodiscard]] static host_lease to_receive(coherence& values, data& target, packed_image* image,
                                             std::size_t bytes);

  host_lease() = default;
  host_lease(host_lease&& other) noexcept { *this = std::move(other); }
  host_lease& operator=(host_lease&& other) noexcept {
    if (values_ != nullptr) let_go();
    target_ = std::exchange(other.target_, nullptr);
    values_ = std::exchange(other.values_, nullptr);
    who_ = other.who_;
    packed_ = std::move(other.packed_);
    return *this;
  }
  ~host_lease() {
    if (values_ != nullptr) let_go();
  }

  explicit operator bool() const { return target_ != nullptr; }
  // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): an empty lease is not asked.
  [[nodiscard]] const layout& shape() const { return packed_ ? packed_->shape : target_->shape; }
  [[nodiscard]] std::byte* address() const { return packed_ ? packed_->address : target_->host_bytes(); }
  /// Whether the bytes stay there after the lease.
  [[nodiscard]] bool is_permanent() const { return !target_->slow_path; }

  /// The bytes have been written. Throws what a `packing` does.
  void commit() const;

 private:
  struct packed_bytes {
    std::unique_ptr<packed_image> owned;
    packed_image* image;
    std::byte* address;
    layout shape;
  };

  host_lease(coherence& values, data& target, mode how, holder who);
  /// Packs the value or, given a size, makes room for one. Without an image, only an object needs that.
  void open_image(packed_image* image, std::optional<std::size_t> incoming_bytes);
  void let_go() noexcept;

  data* target_ = nullptr;
  /// Set while the handle is held.
  coherence* values_ = nullptr;
  holder who_{};
  std::unique_ptr<packed_bytes> packed_;
};

}  // namespace sidus::detail
