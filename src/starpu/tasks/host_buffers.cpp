#include "starpu/tasks/host_buffers.hpp"

#include <algorithm>

#include <fmt/format.h>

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

}  // namespace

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

void take_host_buffers_back(job& ending, node& holder_node) {
  coherence& values = running->runtime->values();
  // The device may have copied one of them since the host claimed it.
  for (const node_access access : holder_node.accesses()) {
    if (access.writes()) values.claim_host(data_of(access));
  }
  (void)values.end_on_host(holder_node.accesses(), holder::lasting);
  std::ranges::copy(ending.set_aside, ending.self->accesses().begin());
}

}  // namespace sidus::detail::capi
