#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <sidus/error.hpp>

#include "data/layout.hpp"
#include "driver/driver.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

struct record;

/// How the chunks of a large value travel. Its receiver chooses, and says so in the grant.
enum class bulk_route : std::uint8_t {
  network,
  /// The receiver reads the sender's host memory.
  host,
  /// The receiver's device copies from the sender's.
  device,
};

/// The payload of an offer, which says what routes the sender is able to serve.
struct offer_details {
  /// Names the sender's host. It is 0 if only the network will do.
  std::uint64_t host = 0;
  /// Names its PID namespace. It is 0 unless the value may be read from its host memory.
  std::uint64_t process_space = 0;
  /// Its size is 0 unless the value is on a device, and may leave through this buffer.
  shared_buffer_key device_buffer{};
};

/// A stretch of a value's packed bytes, and the array that holds it.
struct chunk {
  [[nodiscard]] bool is_contiguous() const { return shape == nullptr || shape->contiguous(); }
  /// For one that is contiguous.
  [[nodiscard]] std::span<std::byte> span() const { return {array + offset, bytes}; }
  [[nodiscard]] chunk part(std::size_t first, std::size_t count) const {
    return {memory, array, shape, offset + first, count};
  }

  memory_id memory;
  std::byte* array;
  /// Null if the array is packed, as it always is on a device.
  const layout* shape;
  std::size_t offset;
  std::size_t bytes;
};

/// What the two ends of one value's channel have agreed on.
struct bulk_address {
  int peer;
  /// The receiver has handed it out, and the sender's records name it.
  int slot;
  /// The sender's number for the offer, which the receiver's records name.
  std::uint64_t offer;
};

/// One end of the way that one large value takes between two ranks. Both ends start the same chunks in the
/// same order. The poller calls it, under `mpi_lock`.
class bulk_channel {
 public:
  virtual ~bulk_channel() = default;

  /// Starts to send or to receive a chunk. Its array and shape stay where they are until it has ended.
  virtual void start(const chunk& next) = 0;
  /// Moves the chunks on. Returns true, once, when the oldest has ended. There is at least one.
  [[nodiscard]] virtual bool end_oldest() = 0;
  /// Takes a record from the other end. Throws `error` if it makes no sense.
  virtual void hear(const record& /*header*/, std::span<const std::byte> /*payload*/) {
    throw error("it is about a chunk that goes by another route");
  }

  /// Why the chunks that have ended are worthless. Empty if they are good.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 protected:
  std::string problem_;
};

}  // namespace sidus::detail
