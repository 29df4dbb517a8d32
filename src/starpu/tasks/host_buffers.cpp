#include "starpu/tasks/host_buffers.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "starpu/core/inherited.hpp"
#include "starpu/tasks/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

constexpr auto reading = static_cast<unsigned>(mode::read);
constexpr auto writing = static_cast<unsigned>(mode::write);

/// Whether one mention of a handle reads and writes. The node has merged those of a handle that it repeats.
unsigned bits_of_mention(job& ready, unsigned index) {
  const node_access access = ready.set_aside[index];
  const bool is_alone = std::ranges::count(ready.set_aside, &access.target(),
                                           [](node_access each) { return &each.target(); }) == 1;
  if (is_alone) return (access.reads() ? reading : 0) | (access.writes() ? writing : 0);
  return static_cast<unsigned>(engine_mode(STARPU_TASK_GET_MODE(&ready.task, index))) & (reading | writing);
}

/// Makes a ready job's node name `nothing` in their place, and returns what the other node must use.
std::vector<use> set_host_buffers_aside(job& ready, data& nothing) {
  const std::span<node_access> accesses = ready.self->accesses();
  ready.set_aside.assign(accesses.begin(), accesses.end());
  std::vector<use> uses;
  for (auto& [index, held] : ready.on_host) {
    held = {&data_of(accesses[index]), static_cast<mode>(bits_of_mention(ready, index))};
    accesses[index] = node_access(&nothing, mode::read);
    auto same = std::ranges::find(uses, held.target, &use::target);
    if (same == uses.end()) same = uses.insert(same, held);
    same->how = static_cast<mode>(static_cast<unsigned>(same->how) | static_cast<unsigned>(held.how));
  }
  for (use& on_host : uses) {
    // The first of the handle's mentions on the device gets the modes of them all.
    node_access* first = nullptr;
    unsigned on_device = 0;
    for (unsigned index = 0; index != accesses.size(); ++index) {
      if (&data_of(accesses[index]) != on_host.target) continue;
      on_device |= bits_of_mention(ready, index);
      if (first == nullptr) first = &accesses[index];
    }
    if ((on_device & static_cast<unsigned>(on_host.how) & writing) != 0) {
      refuse("starpu_task_submit",
             fmt::format("a task writes \"{}\" both on the host and on its device", on_host.target->name));
    }
    if (first != nullptr) *first = node_access(on_host.target, static_cast<mode>(on_device));
    on_host.how = loosened(static_cast<mode>(static_cast<unsigned>(on_host.how) | (on_device & reading)));
  }
  return uses;
}

/// What a device task names in place of a buffer that stays on the host.
struct placeholder {
  std::mutex lock;
  starpu_data_handle_t handle = nullptr;
};

/// Brings the buffers that a device kernel gets on the host there, and keeps them.
struct host_buffers_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    engine& runtime = *running->runtime;
    if (failed_input) fatal(failed_input->message);
    guarded([&] { runtime.values().begin_on_host(self.accesses(), holder::lasting); }, "starpu_task_submit");
    owner->host_hold = &self;
    readmit_soon(*owner->self);
    return false;
  }

  job* owner;
};

}  // namespace

void hold_host_buffers(job& ready) {
  auto& nothing = process_state<placeholder>();
  if (const std::lock_guard held(nothing.lock); nothing.handle == nullptr)
    starpu_void_data_register(&nothing.handle);
  const std::vector<use> uses = set_host_buffers_aside(ready, *nothing.handle->target);
  engine& runtime = *running->runtime;
  const linked_node linked = runtime.submissions().link_operation(
      host_buffers_operation{&ready}, label("buffers on the host", nowhere), uses);
  linked.self.uncounted = true;
  runtime.flow().launch(linked);
}

void let_go_of_host_buffers(job& ending) {
  if (ending.host_hold == nullptr) return;
  node& holder_node = *std::exchange(ending.host_hold, nullptr);
  coherence& values = running->runtime->values();
  // The device may have copied one of them since the host claimed it.
  for (const node_access access : holder_node.accesses()) {
    if (access.writes()) values.claim_host(data_of(access));
  }
  (void)values.end_on_host(holder_node.accesses(), holder::lasting);
  std::ranges::copy(ending.set_aside, ending.self->accesses().begin());
  running->runtime->flow().complete(holder_node);
}

void stop_host_buffers(session& /*now*/) {
  if (starpu_data_handle_t nothing = std::exchange(process_state<placeholder>().handle, nullptr))
    starpu_data_unregister(nothing);
}

}  // namespace sidus::detail::capi
