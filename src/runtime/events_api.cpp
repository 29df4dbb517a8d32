// The compiled half of <sidus/event.hpp>, and of the program's CUDA events.

#include <fmt/core.h>

#include <sidus/cuda.hpp>
#include <sidus/event.hpp>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"
#include "runtime/engine_directory.hpp"

namespace sidus {

struct event::last_copy {
  last_copy() = default;
  last_copy(const last_copy&) = delete;
  last_copy& operator=(const last_copy&) = delete;
  ~last_copy() {
    if (const auto running = owner.lock(); running && !running->is_abandoned())
      running->events().abandon(node);
  }

  std::weak_ptr<detail::engine> owner;
  detail::task_ref node;
};

event::event(runtime& owner, const label& name) : last_copy_(std::make_shared<last_copy>()) {
  detail::engine& running = *detail::door::inside(owner);
  task::operator=(running.events().open(name, detail::outside_events::source::program));
  last_copy_->owner = running.weak_from_this();
  last_copy_->node = detail::ref_of(*this);
}

void event::set() const {
  if (const auto running = detail::find_engine(detail::door::runtime_of<task>(*this)))
    running->events().set(detail::ref_of(*this));
}

void event::fail(const std::exception_ptr& cause) const {
  if (const auto running = detail::find_engine(detail::door::runtime_of<task>(*this)))
    running->events().fail(detail::ref_of(*this), cause ? detail::text_of(cause) : "no cause was given",
                           cause);
}

task when_complete(runtime& owner, const label& name, CUevent_st* recorded) {
  detail::engine& running = *detail::door::inside(owner);
  const detail::worker_inventory& workers = running.workers();
  if (recorded == nullptr) detail::misuse(name.where, fmt::format("CUDA event \"{}\" is null", name.text));
  if (workers.count(processor::cuda) == 0) {
    detail::misuse(name.where, fmt::format("cannot wait for CUDA event \"{}\" without a CUDA device ({})",
                                           name.text, workers.lack_of(processor::cuda)));
  }
  detail::accelerator& device = workers.device_at(workers.memory_of(processor::cuda, 0)).device();
  return running.events().open_polled(name, detail::outside_events::source::cuda,
                                      [&device, recorded] { return device.has_reached(recorded); });
}

}  // namespace sidus
