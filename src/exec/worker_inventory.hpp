#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/device_worker.hpp"

namespace sidus::detail {

/// The workers that a runtime has, and why it lacks the others. It changes only at start and stop.
class SIDUS_INTERNAL worker_inventory {
 public:
  worker_inventory(std::size_t cpu_workers, std::array<std::string, processor_kinds> lacks);

  /// Devices are added in the order of their kinds. The first has memory 1.
  device_worker& add(std::unique_ptr<device_worker> started);
  void note_lack(processor kind, std::string reason);
  /// Their threads have stopped.
  void drop_devices() { devices_.clear(); }

  [[nodiscard]] int count(processor kind) const { return counts_[static_cast<std::size_t>(kind)]; }
  /// A bit for each kind that has workers.
  [[nodiscard]] std::uint8_t kinds() const { return kinds_; }
  [[nodiscard]] std::size_t device_count() const { return devices_.size(); }
  [[nodiscard]] std::span<const std::unique_ptr<device_worker>> devices() const { return devices_; }
  [[nodiscard]] device_worker& device_at(memory_id memory) const {
    return *devices_[static_cast<std::size_t>(memory) - 1];
  }
  /// `index` counts among the devices of this kind.
  [[nodiscard]] memory_id memory_of(processor kind, int index) const;

  /// The CPU workers and the devices, which are numbered in that order.
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(counts_[0]) + devices_.size(); }
  [[nodiscard]] std::size_t number_of(memory_id device) const {
    return static_cast<std::size_t>(counts_[0]) + static_cast<std::size_t>(device) - 1;
  }

  /// Why there is no worker of a kind.
  [[nodiscard]] const std::string& lack_of(processor kind) const {
    return lacks_[static_cast<std::size_t>(kind)];
  }
  /// Both throw `no_worker_error`, with the reason for each kind of processor.
  [[noreturn]] void refuse(const submission& wanted) const;
  void require_any() const;

 private:
  [[nodiscard]] std::string reasons(const task_type* type) const;

  std::uint8_t kinds_ = 0;
  std::array<int, processor_kinds> counts_{};
  std::vector<std::unique_ptr<device_worker>> devices_;
  std::array<std::string, processor_kinds> lacks_;
};

}  // namespace sidus::detail
