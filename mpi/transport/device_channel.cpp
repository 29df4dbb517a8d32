#include "transport/device_channel.hpp"

#include <fmt/core.h>

#include <deque>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// Takes so many bytes off the front of the first chunk. Returns whether that was its end.
bool consume(std::deque<chunk>& chunks, std::size_t bytes) {
  chunks.front().offset += bytes;
  chunks.front().bytes -= bytes;
  if (chunks.front().bytes != 0) return false;
  chunks.pop_front();
  return true;
}

class device_sender final : public bulk_channel {
 public:
  device_sender(device_port& port, outbox& records, bulk_address to)
      : port_(port), outlet_(port.outlet()), records_(records), to_(to) {}
  ~device_sender() override {
    for (piece& each : pieces_) port_.finish(each.copied);
  }
  device_sender(const device_sender&) = delete;
  device_sender& operator=(const device_sender&) = delete;

  void start(const chunk& next) override {
    uncopied_.push_back(next);
    copy_pieces();
  }

  bool end_oldest() override {
    copy_pieces();
    for (; told_ != pieces_.size() && port_.poll(pieces_[told_].copied); ++told_) tell(pieces_[told_].place);
    if (ended_chunks_ == 0) return false;
    --ended_chunks_;
    return true;
  }

  void hear(const record& /*header*/, std::span<const std::byte> /*payload*/) override {
    if (told_ == 0) throw error("it has taken a piece that it was not given");
    port_.give_back(pieces_.front().place);
    ended_chunks_ += pieces_.front().ends_chunk ? 1 : 0;
    pieces_.pop_front();
    --told_;
  }

 private:
  struct piece {
    device_port::room place;
    event copied = nullptr;
    bool ends_chunk = false;
    /// Set if it comes from an array on the host that has gaps.
    std::unique_ptr<std::byte[]> packed{};
  };

  void copy_pieces() {
    while (!uncopied_.empty()) {
      const std::optional<device_port::room> place = port_.take_room(to_.peer, uncopied_.front().bytes);
      if (!place) return;
      piece& added = pieces_.emplace_back(piece{*place});
      if (outlet_ != nullptr) copy(uncopied_.front(), added);
      added.ends_chunk = consume(uncopied_, place->bytes);
    }
  }

  void copy(const chunk& from, piece& added) {
    const auto [offset, bytes] = added.place;
    if (from.memory != memory_id::host) {
      added.copied = port_.copy({{outlet_->address, offset, bytes}, {from.array, from.offset, bytes}, bytes});
      return;
    }
    if (!from.is_contiguous()) {
      added.packed = std::make_unique_for_overwrite<std::byte[]>(bytes);
      from.shape->pack(from.array, from.offset, {added.packed.get(), bytes});
    }
    std::byte* const start = added.packed ? added.packed.get() : from.span().data();
    added.copied = port_.upload({outlet_->address, offset, start, bytes, 1, bytes});
  }

  void tell(device_port::room place) {
    if (!port_.fault().empty()) problem_ = located_on_rank(port_.fault());
    const std::string_view text = std::string_view(problem_).substr(0, record_limits::failure_bytes);
    records_.add(
        to_.peer,
        {.what = record::kind::piece, .origin = to_.slot, .number = place.bytes, .stamp = place.offset},
        std::as_bytes(std::span(text)));
  }

  device_port& port_;
  /// Null if the device has failed since the offer.
  const shared_buffer* const outlet_;
  outbox& records_;
  const bulk_address to_;
  /// What has yet to get room in the outlet.
  std::deque<chunk> uncopied_;
  /// Oldest first. So many of them have been told to the peer.
  std::deque<piece> pieces_;
  std::size_t told_ = 0;
  std::size_t ended_chunks_ = 0;
};

class device_receiver final : public bulk_channel {
 public:
  device_receiver(device_port& port, const shared_buffer& outlet, outbox& records, bulk_address from)
      : port_(port), outlet_(outlet), records_(records), from_(from) {}
  ~device_receiver() override {
    for (piece& each : pieces_) port_.finish(each.copied);
  }
  device_receiver(const device_receiver&) = delete;
  device_receiver& operator=(const device_receiver&) = delete;

  void start(const chunk& next) override {
    unfilled_.push_back(next);
    copy_pieces();
  }

  void hear(const record& header, std::span<const std::byte> payload) override {
    if (header.what != record::kind::piece) return bulk_channel::hear(header, payload);
    if (header.number == 0 || header.stamp > outlet_.key.bytes ||
        header.number > outlet_.key.bytes - header.stamp)
      throw error("its piece lies outside the buffer that it has offered");
    if (problem_.empty()) problem_.assign(reinterpret_cast<const char*>(payload.data()), payload.size());
    pieces_.push_back({{header.stamp, header.number}});
    copy_pieces();
  }

  bool end_oldest() override {
    while (copying_ != 0 && port_.poll(pieces_.front().copied)) {
      if (problem_.empty() && !port_.fault().empty()) problem_ = located_on_rank(port_.fault());
      records_.add(from_.peer, {.what = record::kind::taken, .offer = from_.offer});
      const bool ends_chunk = pieces_.front().ends_chunk;
      pieces_.pop_front();
      --copying_;
      if (ends_chunk) return true;
    }
    return false;
  }

 private:
  struct piece {
    device_port::room place;
    event copied = nullptr;
    bool ends_chunk = false;
  };

  void copy_pieces() {
    for (; copying_ != pieces_.size() && !unfilled_.empty(); ++copying_) {
      piece& next = pieces_[copying_];
      const chunk& to = unfilled_.front();
      const auto [offset, bytes] = next.place;
      if (bytes > to.bytes)
        throw error(fmt::format("a piece from rank {} is larger than its chunk", from_.peer));
      if (problem_.empty())
        next.copied = port_.copy({{to.array, to.offset, bytes}, {outlet_.address, offset, bytes}, bytes});
      next.ends_chunk = consume(unfilled_, bytes);
    }
  }

  device_port& port_;
  const shared_buffer& outlet_;
  outbox& records_;
  const bulk_address from_;
  /// What no piece has been copied to yet.
  std::deque<chunk> unfilled_;
  /// Oldest first. The copies of so many of them have started.
  std::deque<piece> pieces_;
  std::size_t copying_ = 0;
};

}  // namespace

std::unique_ptr<bulk_channel> open_device_sender(device_port& port, outbox& records, bulk_address to) {
  return std::make_unique<device_sender>(port, records, to);
}

std::unique_ptr<bulk_channel> open_device_receiver(device_port& port, const shared_buffer& outlet,
                                                   outbox& records, bulk_address from) {
  return std::make_unique<device_receiver>(port, outlet, records, from);
}

}  // namespace sidus::detail
