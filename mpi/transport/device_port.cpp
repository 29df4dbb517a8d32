#include "transport/device_port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/buffer_pool.hpp"

namespace sidus::detail {
namespace {

/// A peer that has a piece in the outlet waits, sooner than split a chunk into pieces below this fraction.
constexpr std::size_t least_piece_fraction = 8;

}  // namespace

device_port::~device_port() {
  device_.while_current([this] {
    stream_.reset();
    mapped_.clear();
    outlet_.reset();
  });
}

template <class Use>
void device_port::with_stream(Use use) {
  if (!fault_.empty()) return;
  device_.while_current([&] {
    try {
      if (!stream_) stream_ = device_.open_stream();
      use(*stream_);
    } catch (const device_fault& fault) {
      fault_ = fmt::format("{} has failed: {}", device_.info.name, fault.what());
      if (stream_) stream_->drain();
    }
  });
}

const shared_buffer* device_port::outlet() {
  if (!outlet_) device_.while_current([this] { outlet_ = device_.allocate_shared(outlet_bytes_); });
  return outlet_ && fault_.empty() ? outlet_->get() : nullptr;
}

const shared_buffer* device_port::map(const shared_buffer_key& key) {
  const auto [found, is_new] = mapped_.try_emplace(key);
  std::unique_ptr<shared_buffer>& buffer = found->second;
  if (is_new) device_.while_current([&] { buffer = device_.map_shared(key); });
  return buffer.get();
}

std::optional<device_port::room> device_port::take_room(int peer, std::size_t wanted) {
  room largest{0, 0};
  std::size_t end = 0;
  bool has_some = false;
  const auto note_gap = [&](std::size_t next) {
    if (next > end && next - end > largest.bytes) largest = {end, next - end};
  };
  for (const auto& [offset, taken] : rooms_) {
    note_gap(offset);
    end = buffer_pool::rounded(offset + taken.bytes);
    has_some = has_some || taken.peer == peer;
  }
  note_gap(outlet_bytes_);
  const std::size_t bytes = std::min(wanted, largest.bytes / 2);
  if (bytes == 0 || (has_some && bytes < std::min(wanted, outlet_bytes_ / least_piece_fraction)))
    return std::nullopt;
  rooms_.emplace(largest.offset, tenant{peer, bytes});
  return room{largest.offset, bytes};
}

event device_port::copy(const buffer_copy& region) {
  event copied = nullptr;
  with_stream([&](stream& line) {
    line.copy_on_device(region);
    copied = line.record(false);
  });
  return copied;
}

event device_port::upload(const copy_region& region) {
  event copied = nullptr;
  with_stream([&](stream& line) {
    line.upload(region);
    copied = line.record(false);
  });
  return copied;
}

bool device_port::poll(event& copied) {
  if (copied == nullptr) return true;
  bool is_over = true;
  with_stream([&](stream& line) { is_over = line.finished(copied); });
  if (is_over) stream_->recycle(std::exchange(copied, nullptr), false);
  return is_over;
}

void device_port::finish(event& copied) noexcept {
  if (copied == nullptr) return;
  with_stream([](stream& line) { line.drain(); });
  stream_->recycle(std::exchange(copied, nullptr), false);
}

}  // namespace sidus::detail
