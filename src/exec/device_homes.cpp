#include "exec/device_homes.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

bool is_held_nowhere(std::uint32_t status) { return (status & ~(data::writing_back | data::failed)) == 0; }

struct homecoming_job {
  const graph_parts* parts;
};

/// A value that has failed stays behind, which is no new failure.
struct homecoming_gate final : node_gate {
  bool admit(node& ready) const override {
    const graph_parts& parts = *operation_of<homecoming_job>(ready).parts;
    parts.threads.mine().count_ready(ready);
    if (!is_held_nowhere(data_of(ready.accesses().front()).status.load())) return true;
    parts.flow.complete_soon(ready);
    return false;
  }
};
constexpr homecoming_gate gate_of_homecomings;

constexpr operation_type describe_homecoming() {
  operation_type type = describe_closure<homecoming_job>();
  set_device_bodies(type, [](void* /*closure*/, void* /*queue*/, const binding* const* /*bindings*/) {});
  type.gated = true;
  type.gate = &gate_of_homecomings;
  return type;
}
constexpr operation_type homecoming_type = describe_homecoming();

}  // namespace

void give_device_home(data& fresh, worker home, const worker_inventory& workers) {
  const auto refuse = [&](std::string_view reason) {
    misuse(fresh.where, fmt::format("cannot create \"{}\" on {}: {}", fresh.name, describe(home), reason));
  };
  if (home.kind != processor::cuda) refuse("only the memory of the host or of a CUDA device can be borrowed");
  if (workers.count(home.kind) == 0) refuse(workers.lack_of(home.kind));
  if (home.index < 0 || home.index >= workers.count(home.kind))
    refuse(fmt::format("the runtime has {} of that kind, numbered from 0", workers.count(home.kind)));
  if (fresh.object != nullptr) refuse("a value that has a packing must be on the host");
  const memory_id memory = workers.memory_of(home.kind, home.index);
  if (const std::size_t bytes = fresh.bytes(); bytes != 0) {
    if (!fresh.shape.contiguous())
      refuse("there are gaps between its elements, which a device does not allow");
    accelerator& device = workers.device_at(memory).device();
    if (!device.holds(fresh.host_bytes()) || !device.holds(fresh.host_bytes() + bytes - 1))
      refuse("its elements are not in that device's memory");
    fresh.borrowed_at = reinterpret_cast<std::uintptr_t>(fresh.host.address);
  }
  fresh.host.address = nullptr;
  fresh.borrowed = false;
  fresh.home = memory;
}

bool needs_no_homecoming(const data& target) {
  const std::uint32_t status = target.status.load();
  return (status & status_bit(target.home)) != 0 || is_held_nowhere(status);
}

linked_node link_homecoming(const graph_parts& parts, team_registry& teams, data& target,
                            std::source_location where) {
  homecoming_job closure{&parts};
  const use what{&target, mode::read};
  team& device = *teams.everyone().singles[parts.workers.number_of(target.home)];
  thread_state& me = parts.threads.mine();
  node& fresh = parts.builder.build(
      me, {label("write back", where), &homecoming_type, &closure, {&what, 1}, 0}, device.kinds, &device);
  return {fresh, link(fresh, me.cache, {}, true).hold};
}

}  // namespace sidus::detail
