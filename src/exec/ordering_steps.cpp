#include "exec/ordering_steps.hpp"

namespace sidus::detail {
namespace {

constexpr int most_nested_passes = 32;
constinit thread_local int nested_passes = 0;

struct plain_fence : fence_operation {
  static bool try_ahead(node& /*self*/) { return true; }

  const graph_parts* parts;
};

struct discard_operation {
  static constexpr node_kind kind_of_node = node_kind::release;

  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    data& target = data_of(self.accesses().front());
    frees ? parts->values.free_buffers(target) : parts->values.forget(target);
    return true;
  }
  static bool try_ahead(node& self) { return coherence::try_forget(data_of(self.accesses().front())); }

  const graph_parts* parts;
  bool frees;
};

}  // namespace

bool may_pass_step() { return nested_passes != most_nested_passes; }

void pass_step(const graph_parts& parts, node& step, memory_id device) {
  step.place = device;
  step.executed = true;
  ++nested_passes;
  static_cast<task_flow&>(parts.flow).issued(parts.threads.mine(), step);
  --nested_passes;
}

linked_node link_fence(const graph_parts& parts, std::span<const use> uses, std::source_location where) {
  return link_ordering_step(plain_fence{{}, &parts}, label("regroup", where), uses);
}

linked_node link_discard(const graph_parts& parts, data& target, bool frees, std::source_location where) {
  const discard_operation discard{&parts, frees};
  const label name("discard", where);
  const use what{&target, mode::write};
  // Neither freeing nor the disk may overtake a kernel.
  const linked_node linked = frees || target.paging ? parts.builder.link_operation(discard, name, {&what, 1})
                                                    : link_ordering_step(discard, name, {&what, 1});
  if (frees) parts.memory.frees(linked.self, target);
  return linked;
}

}  // namespace sidus::detail
