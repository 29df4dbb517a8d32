#pragma once

#include <array>
#include <cstddef>
#include <span>

#include <sidus/detail/export.hpp>
#include <sidus/view.hpp>

namespace sidus::detail {

/// Where the elements of an array lie in memory. Its value is its packed bytes, dimension 0 fastest.
class SIDUS_INTERNAL layout {
 public:
  /// Without strides, the elements are packed. Throws `std::invalid_argument` with the reason if the sizes
  /// overflow or the strides overlap.
  layout(std::size_t element_bytes, std::span<const std::size_t> extents,
         std::span<const std::size_t> strides);

  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] const std::size_t* extents() const { return extents_.data(); }
  [[nodiscard]] const std::size_t* strides() const { return strides_.data(); }
  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }
  [[nodiscard]] std::size_t packed_bytes() const { return packed_bytes_; }
  /// From the first element to the end of the last.
  [[nodiscard]] std::size_t spanned_bytes() const { return spanned_bytes_; }
  [[nodiscard]] bool contiguous() const { return packed_bytes_ == spanned_bytes_; }

  /// Copy the packed bytes from `offset` on, as many as `packed` holds.
  void pack(const std::byte* array, std::size_t offset, std::span<std::byte> packed) const;
  void unpack(std::span<const std::byte> packed, std::size_t offset, std::byte* array) const;

  /// The array is runs of contiguous bytes, all of one length.
  [[nodiscard]] std::size_t run_bytes() const { return run_bytes_; }
  [[nodiscard]] std::size_t run_count() const { return packed_bytes_ == 0 ? 0 : packed_bytes_ / run_bytes_; }
  [[nodiscard]] std::size_t run_offset(std::size_t run) const;

  /// Evenly spaced runs of bytes, which one two-dimensional copy moves.
  struct plane {
    std::size_t packed_offset;
    std::size_t array_offset;
    std::size_t row_bytes;
    std::size_t rows;
    std::size_t pitch;
  };
  [[nodiscard]] std::size_t plane_count() const;
  [[nodiscard]] plane plane_at(std::size_t index) const;

 private:
  [[nodiscard]] std::size_t rows_in_plane() const { return outer_ < rank_ ? extents_[outer_] : 1; }
  template <class Visit>
  void for_each_run(std::size_t offset, std::size_t bytes, Visit visit) const;

  std::array<std::size_t, max_rank> extents_{};
  std::array<std::size_t, max_rank> strides_{};
  std::size_t rank_;
  std::size_t element_bytes_;
  std::size_t packed_bytes_;
  std::size_t spanned_bytes_ = 0;
  /// The dimensions before `outer_` are contiguous, and make a run.
  std::size_t run_bytes_;
  std::size_t outer_ = 0;
};

}  // namespace sidus::detail
