#include "device/copier.hpp"

#include <algorithm>
#include <thread>

namespace sidus::detail {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;
/// In each direction.
constexpr std::size_t piece_limit = 32;
/// Devices move short rows far more slowly than the host packs them.
constexpr std::size_t least_direct_row_bytes = 256;

/// The copies that move the packed bytes from `offset` on, which is 0 or where staging ran out.
template <class Copy>
void copy_planes(const data& target, const replica& copy, std::size_t offset, Copy enqueue) {
  const std::size_t planes = target.shape.plane_count();
  for (std::size_t index = 0; index != planes; ++index) {
    const layout::plane plane = target.shape.plane_at(index);
    if (plane.packed_offset + plane.row_bytes * plane.rows <= offset) continue;
    enqueue(copy_region{copy.copy.address, plane.packed_offset, target.host_bytes() + plane.array_offset,
                        plane.row_bytes, plane.rows, plane.pitch});
  }
}

copy_region region_of(const replica& copy, std::size_t offset, std::span<std::byte> staging) {
  return {copy.copy.address, offset, staging.data(), staging.size(), 1, staging.size()};
}

}  // namespace

copier::copier(accelerator& device, lane_set& lanes, coherence& values)
    : device_(device),
      lanes_(lanes),
      values_(values),
      staging_({[&device](std::size_t bytes) { return device.allocate_pinned(bytes); },
                [&device](void* memory) { device.free_pinned(memory); }}) {}

bool copier::is_direct(const data& target, replica& copy) {
  if (!copy.direct) {
    const layout& shape = target.shape;
    copy.direct = shape.packed_bytes() == 0 ||
                  ((shape.contiguous() || shape.plane_at(0).row_bytes >= least_direct_row_bytes) &&
                   device_.copies_directly(target.host.address, shape.spanned_bytes()));
  }
  return *copy.direct;
}

std::span<std::byte> copier::take_staging(std::size_t bytes_left) {
  const std::size_t bytes = std::min(bytes_left, piece_bytes);
  void* memory = staging_.allocate(bytes);
  return {static_cast<std::byte*>(memory), memory != nullptr ? bytes : 0};
}

void copier::reclaim_upload_staging() {
  lanes_.uploads().poll();
  while (!upload_pieces_.empty() && lanes_.uploads().reached(upload_pieces_.front().point)) {
    staging_.free(upload_pieces_.front().staging.data());
    upload_pieces_.pop_front();
  }
}

void copier::upload(data& target, replica& copy) {
  lane& up = lanes_.uploads();
  lanes_.order(up, copy, true);
  const std::size_t bytes = target.shape.packed_bytes();
  std::size_t offset = 0;
  while (offset != bytes && !is_direct(target, copy)) {
    // This wait is short: the host got its value after the device's last use ended, so no upload waits for a
    // kernel.
    for (spinner spin; upload_pieces_.size() >= piece_limit; spin.pause()) reclaim_upload_staging();
    const std::span<std::byte> staging = take_staging(bytes - offset);
    if (staging.empty()) break;  // Without pinned memory a direct copy may block, but still works.
    target.shape.pack(target.host_bytes(), offset, staging);
    up.queue().upload(region_of(copy, offset, staging));
    upload_pieces_.push_back({staging, offset, up.advance()});
    up.mark();
    offset += staging.size();
  }
  if (offset != bytes) {
    copy_planes(target, copy, offset, [&](const copy_region& region) { up.queue().upload(region); });
    up.advance();
    up.mark();
  }
  lane_set::note_use(up, copy, true);
}

bool copier::enqueue(download& job) {
  lane& down = lanes_.downloads();
  data& target = *job.target;
  const std::size_t bytes = target.shape.packed_bytes();
  if (!coherence::write_back_is_stale(target)) {
    lanes_.order(down, *job.copy, false);
    while (job.enqueued_bytes != bytes && !is_direct(target, *job.copy)) {
      if (download_pieces_.size() >= piece_limit) return false;
      const std::span<std::byte> staging = take_staging(bytes - job.enqueued_bytes);
      if (staging.empty()) break;
      down.queue().download(region_of(*job.copy, job.enqueued_bytes, staging));
      download_pieces_.push_back({staging, job.enqueued_bytes, down.advance()});
      down.mark();
      lane_set::note_use(down, *job.copy, false);
      job.enqueued_bytes += staging.size();
      ++job.pieces;
    }
    if (job.enqueued_bytes != bytes) {
      if (job.pieces != 0) return false;  // They would be unpacked into memory that this copy may be filling.
      copy_planes(target, *job.copy, job.enqueued_bytes,
                  [&](const copy_region& region) { down.queue().download(region); });
      down.advance();
      down.mark();
      lane_set::note_use(down, *job.copy, false);
    }
  }
  job.point = down.last_point();
  return true;
}

bool copier::collect(node_list& resumed) {
  lane& down = lanes_.downloads();
  bool moved = down.poll();
  while (!downloads_.empty()) {
    download& job = downloads_.front();
    for (; job.pieces != 0 && down.reached(download_pieces_.front().point); --job.pieces) {
      const piece& arrived = download_pieces_.front();
      job.target->shape.unpack(arrived.staging, arrived.offset, job.target->host_bytes());
      staging_.free(arrived.staging.data());
      download_pieces_.pop_front();
    }
    if (enqueued_ == 0 || !down.reached(job.point)) break;
    --enqueued_;
    land({}, resumed);
    moved = true;
  }
  return moved;
}

void copier::land(std::string_view problem, node_list& resumed) {
  node_list waiting = values_.land(*downloads_.front().target, problem);
  downloads_.pop_front();
  while (node* task = waiting.pop()) resumed.push(*task);
}

bool copier::poll(node_list& resumed) {
  reclaim_upload_staging();
  while (enqueued_ != downloads_.size() && enqueue(downloads_[enqueued_])) ++enqueued_;
  return collect(resumed);
}

void copier::abandon(std::string_view problem, node_list& resumed) {
  while (!downloads_.empty()) land(problem, resumed);
  enqueued_ = 0;
}

}  // namespace sidus::detail
