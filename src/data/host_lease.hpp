#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "data/coherence.hpp"

namespace sidus::detail {

/// The host's side of a copy or a message: a handle's value as bytes that stay where they are while this
/// lives. For an object they are a packed image. The caller has the right to the host buffer, and ends the
/// lease before giving that up.
class host_lease {
 public:
  /// Both throw if there is no memory, or if the disk or a `packing` fails. Only an object's size may differ
  /// from its last.
  [[nodiscard]] static host_lease to_read(coherence& values, data& target, holder who);
  [[nodiscard]] static host_lease to_write(coherence& values, data& target, holder who, std::size_t bytes);

  host_lease() = default;
  host_lease(host_lease&& other) noexcept { *this = std::move(other); }
  host_lease& operator=(host_lease&& other) noexcept {
    if (values_ != nullptr) let_go();
    target_ = std::exchange(other.target_, nullptr);
    values_ = std::exchange(other.values_, nullptr);
    who_ = other.who_;
    image_ = std::move(other.image_);
    return *this;
  }
  ~host_lease() {
    if (values_ != nullptr) let_go();
  }

  explicit operator bool() const { return target_ != nullptr; }
  // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): an empty lease is not asked.
  [[nodiscard]] const layout& shape() const { return image_ ? image_->shape : target_->shape; }
  [[nodiscard]] std::byte* address() const { return image_ ? image_->address : target_->host_bytes(); }
  /// Whether the bytes stay there after the lease.
  [[nodiscard]] bool is_permanent() const { return !target_->slow_path; }

  /// For a foreign handle: says where its bytes are.
  void redirect(std::span<std::byte> bytes) { image_ = std::make_unique<image>(bytes.data(), bytes.size()); }

  /// The bytes have been written. Throws what a `packing` does.
  void commit() const;

 private:
  struct image {
    explicit image(std::size_t size) : bytes(size), address(bytes.data()), shape(1, {&size, 1}, {}) {}
    image(std::byte* borrowed, std::size_t size) : address(borrowed), shape(1, {&size, 1}, {}) {}
    std::vector<std::byte> bytes;
    std::byte* address;
    layout shape;
  };

  host_lease(coherence& values, data& target, mode how, holder who, std::size_t bytes);
  void let_go() noexcept;

  data* target_ = nullptr;
  /// Set while the handle is held.
  coherence* values_ = nullptr;
  holder who_{};
  std::unique_ptr<image> image_;
};

}  // namespace sidus::detail
