#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "driver/driver.hpp"

namespace sidus::detail {

/// What the poller needs of one device for messages between devices: a stream, the buffer through which
/// values leave, and the buffers of the other ranks. It makes the device current for each call.
class device_port {
 public:
  /// A stretch of the buffer through which values leave.
  struct room {
    std::size_t offset;
    std::size_t bytes;
  };

  device_port(accelerator& device, std::size_t outlet_bytes) : device_(device), outlet_bytes_(outlet_bytes) {}
  ~device_port();
  device_port(const device_port&) = delete;
  device_port& operator=(const device_port&) = delete;

  /// The buffer through which values leave. The first call allocates it. Null if the device cannot have one.
  [[nodiscard]] const shared_buffer* outlet();
  /// Another rank's. Null if it cannot be mapped.
  [[nodiscard]] const shared_buffer* map(const shared_buffer_key& key);

  /// Up to so many bytes of the outlet, or nothing if the peer must first take some of what it has there. It
  /// always leaves room for other peers, since this one may stop polling.
  [[nodiscard]] std::optional<room> take_room(int peer, std::size_t wanted);
  void give_back(room taken) { rooms_.erase(taken.offset); }

  /// Both return the copy's event. That is null once the device has failed.
  [[nodiscard]] event copy(const buffer_copy& region);
  [[nodiscard]] event upload(const copy_region& region);
  /// Returns true, and makes the event null, once its copy has ended or the device has failed.
  [[nodiscard]] bool poll(event& copied);
  /// Waits for that.
  void finish(event& copied) noexcept;

  /// Empty unless the device has failed. No copy is then under way, and none that was can be trusted.
  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  struct tenant {
    int peer;
    std::size_t bytes;
  };

  /// Calls a function with the stream, unless the device has failed.
  template <class Use>
  void with_stream(Use use);

  accelerator& device_;
  const std::size_t outlet_bytes_;
  std::unique_ptr<stream> stream_;
  std::optional<std::unique_ptr<shared_buffer>> outlet_;
  std::map<shared_buffer_key, std::unique_ptr<shared_buffer>> mapped_;
  /// By their offsets.
  std::map<std::size_t, tenant> rooms_;
  std::string fault_;
};

}  // namespace sidus::detail
