#include "data/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace sidus::detail {
namespace {

std::size_t checked_product(std::size_t left, std::size_t right) {
  std::size_t product = 0;
  if (__builtin_mul_overflow(left, right, &product) ||
      product > std::numeric_limits<std::size_t>::max() / 4) {
    throw std::invalid_argument("its size in bytes is too large to address");
  }
  return product;
}

}  // namespace

layout::layout(std::size_t element_bytes, std::span<const std::size_t> extents,
               std::span<const std::size_t> strides)
    : rank_(extents.size()),
      element_bytes_(element_bytes),
      packed_bytes_(element_bytes),
      run_bytes_(element_bytes) {
  if (rank_ > max_rank)
    throw std::invalid_argument(fmt::format("it has {} dimensions, but may have {}", rank_, max_rank));
  std::size_t least_stride = 1;
  std::size_t last_element = 0;
  for (std::size_t d = 0; d != rank_; ++d) {
    extents_[d] = extents[d];
    strides_[d] = strides.empty() ? least_stride : strides[d];
    if (d == 0 && strides_[d] != 1) {
      throw std::invalid_argument(fmt::format("its first stride is {}, but must be 1", strides_[d]));
    }
    if (strides_[d] < least_stride && packed_bytes_ != 0) {
      throw std::invalid_argument(
          rank_ == 2
              ? fmt::format("its leading dimension, {}, is less than its {} rows", strides_[d], least_stride)
              : fmt::format("its stride {} is {}, but the dimensions before it span {} elements", d,
                            strides_[d], least_stride));
    }
    least_stride = checked_product(strides_[d], std::max<std::size_t>(extents[d], 1));
    last_element += least_stride - strides_[d];
    packed_bytes_ = checked_product(packed_bytes_, extents[d]);
    if (outer_ == d && (extents[d] == 1 || checked_product(strides_[d], element_bytes) == run_bytes_)) {
      run_bytes_ = packed_bytes_;
      ++outer_;
    }
  }
  if (packed_bytes_ != 0) spanned_bytes_ = checked_product(last_element + 1, element_bytes);
}

std::size_t layout::run_offset(std::size_t run) const {
  std::size_t elements = 0;
  for (std::size_t d = outer_; d != rank_; ++d) {
    elements += run % extents_[d] * strides_[d];
    run /= extents_[d];
  }
  return elements * element_bytes_;
}

template <class Visit>
void layout::for_each_run(std::size_t offset, std::size_t bytes, Visit visit) const {
  if (bytes == 0) return;
  if (contiguous()) return visit(offset, 0, bytes);
  std::size_t run = offset / run_bytes_;
  std::size_t skipped = offset % run_bytes_;
  for (std::size_t done = 0; done != bytes; ++run, skipped = 0) {
    const std::size_t length = std::min(run_bytes_ - skipped, bytes - done);
    visit(run_offset(run) + skipped, done, length);
    done += length;
  }
}

void layout::pack(const std::byte* array, std::size_t offset, std::span<std::byte> packed) const {
  for_each_run(offset, packed.size(), [&](std::size_t in_array, std::size_t in_packed, std::size_t length) {
    std::memcpy(packed.data() + in_packed, array + in_array, length);
  });
}

void layout::unpack(std::span<const std::byte> packed, std::size_t offset, std::byte* array) const {
  for_each_run(offset, packed.size(), [&](std::size_t in_array, std::size_t in_packed, std::size_t length) {
    std::memcpy(array + in_array, packed.data() + in_packed, length);
  });
}

std::size_t layout::plane_count() const {
  return packed_bytes_ == 0 ? 0 : packed_bytes_ / run_bytes_ / rows_in_plane();
}

layout::plane layout::plane_at(std::size_t index) const {
  const std::size_t rows = rows_in_plane();
  const std::size_t pitch = outer_ < rank_ ? strides_[outer_] * element_bytes_ : run_bytes_;
  return {index * rows * run_bytes_, run_offset(index * rows), run_bytes_, rows, pitch};
}

}  // namespace sidus::detail
