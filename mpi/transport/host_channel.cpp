#include "transport/host_channel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <stdexcept>

namespace sidus::detail {

/// The payload of a `location` record.
struct chunk_location {
  process_card owner;
  std::byte* array;
  std::uint64_t offset;
  std::uint64_t bytes;
  /// The rest is 0 if the array is packed.
  std::uint64_t element_bytes = 0;
  std::uint64_t rank = 0;
  std::array<std::size_t, max_rank> extents{};
  std::array<std::size_t, max_rank> strides{};
};

namespace {

/// The kernel pins the pages of each of the sender's runs apart, and walks a list of the receiver's. Runs
/// that are shorter than these are quicker to pack or to unpack, on a copy thread.
constexpr std::size_t least_remote_run_bytes = 2048;
constexpr std::size_t least_local_run_bytes = 128;

chunk_location location_of(const chunk& place, const process_card& owner) {
  chunk_location found{owner, place.array, place.offset, place.bytes};
  if (place.is_contiguous()) return found;
  found.element_bytes = place.shape->element_bytes();
  found.rank = place.shape->rank();
  std::copy_n(place.shape->extents(), found.rank, found.extents.begin());
  std::copy_n(place.shape->strides(), found.rank, found.strides.begin());
  return found;
}

/// Empty for a packed array. Throws `error` if it is no layout that has the chunk.
std::optional<layout> shape_of(const chunk_location& told) try {
  if (told.rank == 0) return std::nullopt;
  if (told.rank > max_rank) throw std::invalid_argument("it has too many dimensions");
  const layout shape(told.element_bytes, {told.extents.data(), told.rank}, {told.strides.data(), told.rank});
  if (told.offset > shape.packed_bytes() || told.bytes > shape.packed_bytes() - told.offset)
    throw std::invalid_argument("the chunk lies outside it");
  return shape;
} catch (const std::invalid_argument& reason) {
  throw error(fmt::format("the array of its chunk is impossible: {}", reason.what()));
}

bool has_runs_below(const chunk& place, std::size_t bytes) {
  return !place.is_contiguous() && place.shape->run_bytes() < bytes;
}

/// Allocates room for the chunk's packed bytes.
chunk packed_in(std::unique_ptr<std::byte[]>& buffer, const chunk& place) {
  buffer = std::make_unique_for_overwrite<std::byte[]>(place.bytes);
  return {memory_id::host, buffer.get(), nullptr, 0, place.bytes};
}

}  // namespace

class host_route::sending_end final : public bulk_channel {
 public:
  sending_end(host_route& route, bulk_address to) : route_(route), to_(to) {}

  void start(const chunk& next) override {
    under_way& added = chunks_.emplace_back();
    added.place = next;
    if (has_runs_below(next, least_remote_run_bytes)) {
      added.place = packed_in(added.packed, next);
      route_.threads_.start(added.packing, next.bytes,
                            [next, to = added.place.span()](std::size_t offset, std::size_t bytes) {
                              next.shape->pack(next.array, next.offset + offset, to.subspan(offset, bytes));
                            });
    }
    tell_locations();
  }

  bool end_oldest() override {
    if (told_ != chunks_.size()) route_.threads_.stand_in();
    tell_locations();
    if (answered_ == 0 || (chunks_.front().is_in_network && !fallback_->end_oldest())) return false;
    chunks_.pop_front();
    --told_;
    --answered_;
    return true;
  }

  void hear(const record& header, std::span<const std::byte> /*payload*/) override {
    if (answered_ == told_) throw error("it has taken a chunk that it was not given");
    under_way& answered = chunks_[answered_++];
    if (header.number == 0) return;
    if (!fallback_) fallback_ = route_.fallback_.open_sender(to_);
    fallback_->start(answered.place);
    answered.is_in_network = true;
  }

 private:
  struct under_way {
    chunk place{};
    std::unique_ptr<std::byte[]> packed;
    copy_threads::job packing;
    bool is_in_network = false;
  };

  void tell_locations() {
    for (; told_ != chunks_.size() && chunks_[told_].packing.is_over(); ++told_) {
      const chunk_location location = location_of(chunks_[told_].place, route_.self_.card());
      route_.records_.add(to_.peer, {.what = record::kind::location, .origin = to_.slot},
                          std::as_bytes(std::span(&location, 1)));
    }
  }

  host_route& route_;
  const bulk_address to_;
  /// Oldest first. So many of them have been told to the peer, and answered by it.
  std::deque<under_way> chunks_;
  std::size_t told_ = 0;
  std::size_t answered_ = 0;
  std::unique_ptr<bulk_channel> fallback_;
};

class host_route::receiving_end final : public bulk_channel {
 public:
  receiving_end(host_route& route, bulk_address from) : route_(route), from_(from) {}

  void start(const chunk& next) override {
    at(started_++).place = next;
    if (started_ <= heard_) read(chunks_[started_ - 1]);
  }

  void hear(const record& header, std::span<const std::byte> payload) override {
    if (header.what != record::kind::location) return bulk_channel::hear(header, payload);
    under_way& told = at(heard_++);
    told.source = payload_as<chunk_location>(payload);
    told.source_shape = shape_of(told.source);
    if (heard_ <= started_) read(told);
  }

  bool end_oldest() override {
    under_way& oldest = chunks_.front();
    if (!oldest.reading.is_over()) route_.threads_.stand_in();
    if (heard_ == 0 || !oldest.reading.is_over()) return false;
    const bool has_failed = oldest.outcome != read_outcome::done;
    if (!std::exchange(oldest.is_answered, true)) {
      route_.records_.add(
          from_.peer, {.what = record::kind::taken, .number = has_failed ? 1U : 0U, .offer = from_.offer});
      if (has_failed) fall_back(oldest);
    }
    if (has_failed && !fallback_->end_oldest()) return false;
    chunks_.pop_front();
    --started_;
    --heard_;
    return true;
  }

 private:
  struct under_way {
    chunk place{};
    chunk_location source{};
    std::optional<layout> source_shape;
    std::unique_ptr<std::byte[]> packed;
    std::atomic<read_outcome> outcome{read_outcome::done};
    bool is_answered = false;
    copy_threads::job reading;
  };

  under_way& at(std::size_t index) {
    return index == chunks_.size() ? chunks_.emplace_back() : chunks_[index];
  }

  void read(under_way& met) {
    if (met.source.bytes != met.place.bytes) {
      throw error(fmt::format("a chunk from rank {} has {} bytes, but should have {}", from_.peer,
                              met.source.bytes, met.place.bytes));
    }
    const chunk from{memory_id::host, met.source.array, met.source_shape ? &*met.source_shape : nullptr,
                     met.source.offset, met.source.bytes};
    const chunk to =
        has_runs_below(met.place, least_local_run_bytes) ? packed_in(met.packed, met.place) : met.place;
    route_.threads_.start(met.reading, from.bytes, [&met, from, to](std::size_t offset, std::size_t bytes) {
      if (met.outcome != read_outcome::done) return;
      const read_outcome outcome =
          read_process(met.source.owner, from.part(offset, bytes), to.part(offset, bytes));
      if (outcome != read_outcome::done) {
        met.outcome = outcome;
      } else if (met.packed) {
        met.place.shape->unpack(to.part(offset, bytes).span(), met.place.offset + offset, met.place.array);
      }
    });
  }

  void fall_back(const under_way& unread) {
    if (unread.outcome == read_outcome::bad_process) route_.unreadable_.insert(from_.peer);
    if (!fallback_) fallback_ = route_.fallback_.open_receiver(from_);
    fallback_->start(unread.place);
  }

  host_route& route_;
  const bulk_address from_;
  /// Oldest first. So many of them have their place here, and their source.
  std::deque<under_way> chunks_;
  std::size_t started_ = 0;
  std::size_t heard_ = 0;
  std::unique_ptr<bulk_channel> fallback_;
};

std::unique_ptr<bulk_channel> host_route::open_sender(bulk_address to) {
  return std::make_unique<sending_end>(*this, to);
}

std::unique_ptr<bulk_channel> host_route::open_receiver(bulk_address from) {
  return std::make_unique<receiving_end>(*this, from);
}

}  // namespace sidus::detail
