#include "transport/network_channel.hpp"

#include <vector>

namespace sidus::detail {

class network_route::end final : public bulk_channel {
 public:
  end(network_route& route, bulk_address other, bool sends) : route_(route), other_(other), sends_(sends) {}

  void start(const chunk& next) override {
    under_way& added = chunks_.emplace_back(under_way{next});
    if (!next.is_contiguous()) added.packed = std::make_unique_for_overwrite<std::byte[]>(next.bytes);
    const std::span<std::byte> bytes = added.packed ? std::span(added.packed.get(), next.bytes) : next.span();
    if (sends_ && added.packed) next.shape->pack(next.array, next.offset, bytes);
    with_buffer_in(next.memory, [&] {
      added.request = sends_ ? route_.line_.send_chunk(other_.peer, other_.slot, bytes)
                             : route_.line_.receive_chunk(other_.peer, other_.slot, bytes);
    });
  }

  bool end_oldest() override {
    const under_way& oldest = chunks_.front();
    const chunk& place = oldest.place;
    bool has_ended = false;
    with_buffer_in(place.memory, [&] { has_ended = route_.line_.has_ended(oldest.request); });
    if (!has_ended) return false;
    if (!sends_ && oldest.packed)
      place.shape->unpack({oldest.packed.get(), place.bytes}, place.offset, place.array);
    chunks_.erase(chunks_.begin());
    return true;
  }

 private:
  struct under_way {
    chunk place;
    network::chunk request = 0;
    /// Set if the chunk is not contiguous.
    std::unique_ptr<std::byte[]> packed{};
  };

  template <class Function>
  void with_buffer_in(memory_id memory, Function function) {
    if (memory != memory_id::host) route_.context_ = memory;
    with_context_of(route_.runtime_, memory, function);
  }

  network_route& route_;
  const bulk_address other_;
  const bool sends_;
  /// Oldest first.
  std::vector<under_way> chunks_;
};

std::unique_ptr<bulk_channel> network_route::open_sender(bulk_address to) {
  return std::make_unique<end>(*this, to, true);
}

std::unique_ptr<bulk_channel> network_route::open_receiver(bulk_address from) {
  return std::make_unique<end>(*this, from, false);
}

bool network_route::reaches(memory_id device) const {
  return takes_devices_ && device != memory_id::host &&
         about_kind(runtime_.values().device_at(device).kind()).has_mpi_buffers;
}

}  // namespace sidus::detail
