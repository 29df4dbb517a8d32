#include "device/copier.hpp"

#include <algorithm>
#include <thread>

#include <sidus/reduction.hpp>

#include "base/diagnostics.hpp"

// ThreadSanitizer's, and null without it.
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);  // NOLINT: its own name.
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);    // NOLINT: its own name.

namespace sidus::detail {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;
/// In each direction.
constexpr std::size_t piece_limit = 32;
/// Devices move short rows far more slowly than the host packs them.
constexpr std::size_t least_direct_row_bytes = 256;

/// The copies that move the packed bytes from `offset` on, which is 0 or where staging ran out.
template <class Copy>
void copy_planes(const host_lease& host, const replica& copy, std::size_t offset, Copy enqueue) {
  const std::size_t planes = host.shape().plane_count();
  for (std::size_t index = 0; index != planes; ++index) {
    const layout::plane plane = host.shape().plane_at(index);
    if (plane.packed_offset + plane.row_bytes * plane.rows <= offset) continue;
    enqueue(copy_region{copy.copy.address, plane.packed_offset, host.address() + plane.array_offset,
                        plane.row_bytes, plane.rows, plane.pitch});
  }
}

copy_region region_of(const replica& copy, std::size_t offset, std::span<std::byte> staging) {
  return {copy.copy.address, offset, staging.data(), staging.size(), 1, staging.size()};
}

/// Stores a piece of a write-back. If a device has switched the handle's views, another member's readers may
/// be using some of these bytes, which then stay as they are (coherence.hpp).
void store_on_host(const data& target, const host_lease& host, std::span<const std::byte> piece,
                   std::size_t offset) {
  const bool is_excused = &AnnotateIgnoreWritesBegin != nullptr && target.root->views_run_ahead.load();
  if (is_excused) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  host.shape().unpack(piece, offset, host.address());
  if (is_excused) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

}  // namespace

copier::copier(accelerator& device, memory_id memory, stream_set& streams, coherence& values,
               placement& learner, traffic& counts)
    : device_(device),
      memory_(memory),
      streams_(streams),
      values_(values),
      inward_(streams.uploads(), learner, counts.in),
      outward_(streams.downloads(), learner, counts.out),
      staging_({[&device](std::size_t bytes) { return device.allocate_pinned(bytes); },
                [&device](void* memory) { device.free_pinned(memory); }}) {}

bool copier::is_direct(const host_lease& host, replica& copy) {
  if (!host.is_permanent()) return false;
  if (!copy.direct) {
    const layout& shape = host.shape();
    copy.direct = shape.packed_bytes() == 0 ||
                  ((shape.contiguous() || shape.plane_at(0).row_bytes >= least_direct_row_bytes) &&
                   device_.copies_directly(host.address(), shape.spanned_bytes()));
  }
  return *copy.direct;
}

std::span<std::byte> copier::take_staging(std::size_t bytes_left) {
  const std::size_t bytes = std::min(bytes_left, piece_bytes);
  void* memory = staging_.allocate(bytes);
  return {static_cast<std::byte*>(memory), memory != nullptr ? bytes : 0};
}

void copier::reclaim_upload_staging() {
  streams_.uploads().poll();
  inward_.collect();
  while (!upload_pieces_.empty() && streams_.uploads().reached(upload_pieces_.front().point)) {
    staging_.free(upload_pieces_.front().staging.data());
    upload_pieces_.pop_front();
  }
}

void copier::fetch_missing(replica& copy, std::vector<replica*>& loans) {
  if (copy.of->started_by != nullptr && copy.of->status.load() == 0) return start_private_copy(copy);
  if (const auto [origin, source] = coherence::borrow(*copy.of); source != nullptr) {
    try {
      loans.push_back(source);
      copy_from(origin, *source, copy);
    } catch (const std::bad_alloc&) {
      out_of_memory();
    }
  } else {
    upload(copy);
  }
  coherence::add_holder(*copy.of, memory_);
}

void copier::start_private_copy(replica& copy) try {
  device_stream& up = streams_.uploads();
  streams_.order(up, copy, true);
  copy.of->started_by->start(&up.queue(), *copy.of, copy.copy);
  up.advance();
  up.mark();
  stream_set::note_use(up, copy, true);
  values_.claim_device(*copy.of, memory_);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void copier::upload(replica& copy) { upload(copy, 0, copy.bytes); }

void copier::upload(replica& copy, std::size_t first, std::size_t last) {
  upload_from(host_lease::to_read(values_, *copy.of, holder::brief), copy, first, last);
}

void copier::upload_from(const host_lease& host, replica& copy, std::size_t first, std::size_t last) try {
  device_stream& up = streams_.uploads();
  streams_.order(up, copy, true);
  inward_.begin(memory_id::host, memory_, last - first, *copy.of);
  std::size_t offset = first;
  if (copy.of->interface->manages_devices) {
    copy.of->interface->copy(*copy.of, memory_id::host, memory_, up.queue());
    up.advance();
    offset = last;
  }
  while (offset != last && !is_direct(host, copy)) {
    // This wait is short: the host got its value after the device's last use ended, so no upload waits for a
    // kernel.
    for (spinner spin; upload_pieces_.size() >= piece_limit; spin.pause()) reclaim_upload_staging();
    const std::span<std::byte> staging = take_staging(last - offset);
    if (staging.empty()) break;  // Without pinned memory a direct copy may block, but still works.
    host.shape().pack(host.address(), offset, staging);
    up.queue().upload(region_of(copy, offset, staging));
    upload_pieces_.push_back({staging, offset, up.advance()});
    up.mark();
    offset += staging.size();
  }
  const bool in_place = offset != last;
  if (in_place && host.shape().contiguous()) {
    up.queue().upload(region_of(copy, offset, {host.address() + offset, last - offset}));
  } else if (in_place) {
    copy_planes(host, copy, offset, [&](const copy_region& region) { up.queue().upload(region); });
  }
  if (in_place) up.advance();
  inward_.end();
  up.mark();
  stream_set::note_use(up, copy, true);
  if ((in_place || copy.of->interface->manages_devices) && !host.is_permanent()) finish_uploads();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void copier::copy_from(memory_id other, const replica& source, replica& copy) {
  if (copy.bytes == 0) return;
  device_stream& up = streams_.uploads();
  streams_.order(up, copy, true);
  inward_.begin(other, memory_, copy.bytes, *copy.of);
  up.queue().copy(copy.copy.address, source.copy.address, copy.bytes);
  up.advance();
  inward_.end();
  up.mark();
  stream_set::note_use(up, copy, true);
}

void copier::finish_uploads() {
  for (spinner spin; is_uploading(); spin.pause()) reclaim_upload_staging();
}

bool copier::enqueue(download& job) {
  device_stream& down = streams_.downloads();
  data& target = *job.copy->of;
  if (!coherence::write_back_is_stale(target)) {
    if (!job.host) {
      if (target.root->paging && enqueued_ != 0)
        return false;  // Each goes over the host's budget, if need be.
      try {
        job.host = host_lease::to_write(values_, target, holder::brief, job.copy->bytes);
      } catch (...) {
        job.problem = text_of(std::current_exception());
        return true;
      }
      streams_.order(down, *job.copy, false);
      // An earlier task on another view may have yet to upload these bytes of the host buffer.
      if (target.root->views_run_ahead.load())
        down.wait_for(streams_.uploads(), streams_.uploads().last_point());
      outward_.begin(memory_, memory_id::host, job.copy->bytes, target);
    }
    if (!enqueue_bytes(job)) return false;
    outward_.end();
    down.mark();
  }
  job.point = down.last_point();
  return true;
}

bool copier::enqueue_bytes(download& job) {
  device_stream& down = streams_.downloads();
  replica& copy = *job.copy;
  if (copy.of->interface->manages_devices) {
    copy.of->interface->copy(*copy.of, memory_, memory_id::host, down.queue());
    down.advance();
    stream_set::note_use(down, copy, false);
    return true;
  }
  const bool direct = is_direct(job.host, copy);
  const bool streamed = job.host.shape().contiguous() && copy.of->streamed.load(std::memory_order_relaxed);
  while (job.enqueued_bytes != copy.bytes && (!direct || streamed)) {
    if (download_pieces_.size() >= piece_limit) return false;
    const std::size_t left = copy.bytes - job.enqueued_bytes;
    const std::span<std::byte> to =
        direct ? std::span(job.host.address() + job.enqueued_bytes, std::min(left, piece_bytes))
               : take_staging(left);
    if (to.empty()) break;
    down.queue().download(region_of(copy, job.enqueued_bytes, to));
    download_pieces_.push_back(
        {direct ? std::span<std::byte>() : to, job.enqueued_bytes, down.advance(), to.size()});
    down.mark();
    stream_set::note_use(down, copy, false);
    job.enqueued_bytes += to.size();
    ++job.pieces;
  }
  if (job.enqueued_bytes == copy.bytes) return true;
  if (job.pieces != 0) return false;  // They would be unpacked into memory that this copy may be filling.
  copy_planes(job.host, copy, job.enqueued_bytes,
              [&](const copy_region& region) { down.queue().download(region); });
  down.advance();
  stream_set::note_use(down, copy, false);
  return true;
}

bool copier::collect(node_list& resumed) {
  device_stream& down = streams_.downloads();
  bool moved = down.poll();
  outward_.collect();
  while (!downloads_.empty()) {
    download& job = downloads_.front();
    for (; job.pieces != 0 && down.reached(download_pieces_.front().point); --job.pieces) {
      const piece& arrived = download_pieces_.front();
      // A direct copy of another view's newer value may have landed on these bytes by now.
      if (!coherence::write_back_is_stale(*job.copy->of))
        store_on_host(*job.copy->of, job.host, arrived.staging, arrived.offset);
      if (!arrived.staging.empty()) staging_.free(arrived.staging.data());
      job.copy->of->arrived_bytes.store(arrived.offset + arrived.bytes, std::memory_order_release);
      moved = true;
      download_pieces_.pop_front();
    }
    if (enqueued_ == 0 || !down.reached(job.point)) break;
    --enqueued_;
    try {
      if (job.host && !coherence::write_back_is_stale(*job.copy->of)) job.host.commit();
    } catch (...) {
      job.problem = text_of(std::current_exception());
    }
    complete_write_back(job.problem, false, resumed);
    moved = true;
  }
  return moved;
}

void copier::complete_write_back(std::string_view problem, bool is_lost, node_list& resumed) {
  downloads_.front().host = {};
  node_list waiting = values_.complete_write_back(*downloads_.front().copy->of, problem, is_lost);
  downloads_.pop_front();
  while (node* task = waiting.pop()) resumed.push(*task);
}

bool copier::poll(node_list& resumed) {
  reclaim_upload_staging();
  while (enqueued_ != downloads_.size() && enqueue(downloads_[enqueued_])) ++enqueued_;
  return collect(resumed);
}

void copier::abandon(std::string_view problem, node_list& resumed) {
  while (!downloads_.empty()) complete_write_back(problem, true, resumed);
  enqueued_ = 0;
}

}  // namespace sidus::detail
