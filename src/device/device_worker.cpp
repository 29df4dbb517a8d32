#include "device/device_worker.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "device/device_loop.hpp"
#include "machine/binding.hpp"

namespace sidus::detail {

device_worker::device_worker(accelerator& device, memory_id memory, const device_context& context,
                             const thread_plan& plan, const device_options& options)
    : device_(device),
      memory_(memory),
      context_(context),
      options_(options),
      replicas_(device, memory, options.budget, context.values, context.trace) {
  const auto started = std::make_shared<std::promise<void>>();
  std::future<void> outcome = started->get_future();
  thread_ = runtime_thread([this, plan, started] { run(plan, *started); });
  try {
    outcome.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

void device_worker::run(const thread_plan& plan, std::promise<void>& started) {
  std::optional<stream_set> streams;
  std::optional<device_loop> loop;
  try {
    device_.start();  // Before binding, since threads that the driver starts inherit this one's mask.
    streams_ = &streams.emplace(device_, options_.streams, context_.trace);
    become_runtime_thread(fmt::format("sidus-device{}", static_cast<int>(memory_)), plan.cpus);
    own_thread_ = &context_.room.threads.mine();
    own_thread_->polls = true;
    loop_ = &loop.emplace(device_parts{device_, memory_, *own_thread_, *streams_, replicas_, inbox_, status_},
                          context_, options_);
  } catch (...) {
    return started.set_exception(std::current_exception());
  }
  started.set_value();
  try {
    loop_->run(plan.shares_core);
  } catch (const std::bad_alloc&) {
    out_of_memory();  // Before the loop is destroyed under the other threads.
  }
}

void device_worker::connect(device_worker& other) {
  if (&other != this && other.kind() == kind() && device_.connect(other.device_))
    peers_ |= status_bit(other.memory_);
}

void device_worker::stop() {
  inbox_.ask_to_stop();
  if (thread_.joinable()) thread_.join();
}

void device_worker::push(const thread_state& from, node& task) {
  &from == own_thread_ ? loop_->accept(task) : inbox_.send(task);
}

memory_usage device_worker::usage() const {
  memory_usage now = replicas_.usage();
  now.bytes_in = status_.copied.in.bytes.load(std::memory_order_relaxed);
  now.bytes_out = status_.copied.out.bytes.load(std::memory_order_relaxed);
  return now;
}

}  // namespace sidus::detail
