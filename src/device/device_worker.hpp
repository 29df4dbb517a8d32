#pragma once

// One device, whatever its driver, as the rest of the runtime sees it. It owns the thread that feeds the
// device, and device_loop.hpp says what that thread does.

#include <cstddef>
#include <future>
#include <memory>
#include <optional>

#include "base/runtime_thread.hpp"
#include "device/device_inbox.hpp"
#include "device/device_options.hpp"
#include "device/device_status.hpp"
#include "device/residency.hpp"
#include "device/stream_set.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

class device_loop;

class device_worker final : public device_memory, public device_queue {
 public:
  /// Starts the device on its own thread. Throws if it cannot.
  device_worker(accelerator& device, memory_id memory, const device_context& context, const thread_plan& plan,
                const device_options& options);
  ~device_worker() { stop(); }
  device_worker(const device_worker&) = delete;
  device_worker& operator=(const device_worker&) = delete;

  /// Before the first task: lets this device copy straight from the other, if it can.
  void connect(device_worker& other);
  /// Ends the thread. No task is left, and no handle has a replica.
  void stop();

  void push(const thread_state& from, node& task) override;
  void wake() override { inbox_.ask_to_pull(); }
  void request_write_back(data& target) override { inbox_.ask_for_write_back(target); }
  void drop(data& target) override { replicas_.drop(target); }
  [[nodiscard]] bool reaches(memory_id other) const override { return (peers_ & status_bit(other)) != 0; }
  [[nodiscard]] bool has_failed() const override { return status_.has_failed.load(); }
  [[nodiscard]] processor kind() const override { return device_.info.kind; }
  void expect(inflow& arriving) override { inbox_.expect(arriving); }
  void while_current(const std::function<void()>& function) override { device_.while_current(function); }

  [[nodiscard]] footprint room() const { return replicas_.room(); }
  [[nodiscard]] memory_usage usage() const;
  /// Set while a task waits for memory that nothing on this device will free. Any thread may ask.
  [[nodiscard]] std::optional<memory_shortage> shortage() { return status_.shortage(); }
  [[nodiscard]] const traffic& copied() const { return status_.copied; }
  /// Any thread may take buffers for itself, within the budget.
  [[nodiscard]] buffer_pool& buffers() { return replicas_.buffers(); }
  [[nodiscard]] accelerator& device() const { return device_; }
  void set_aim(std::size_t bytes) { replicas_.set_aim(bytes); }
  /// Only a body that has been given this stream may use it.
  [[nodiscard]] stream& compute_stream(std::size_t index) const { return (*streams_)[index].queue(); }
  [[nodiscard]] std::size_t compute_streams() const { return options_.streams; }

 private:
  void run(const thread_plan& plan, std::promise<void>& started);

  accelerator& device_;
  const memory_id memory_;
  const device_context context_;
  const device_options options_;
  std::uint32_t peers_ = 0;
  // The thread sets these before the constructor returns. The last two end with it.
  thread_state* own_thread_ = nullptr;
  stream_set* streams_ = nullptr;
  device_loop* loop_ = nullptr;

  alignas(cache_line) residency replicas_;
  device_status status_;
  device_inbox inbox_;
  runtime_thread thread_;
};

}  // namespace sidus::detail
