#include "transport/completions.hpp"

#include "runtime/engine.hpp"
#include "transport/inbox.hpp"

namespace sidus::detail {
namespace {

/// Replaces a stale copy by the message that it is given, and then ends the check that found it.
struct renewal : transfer {
  void ended(const std::exception_ptr& /*thrown*/) const { runtime->flow().complete(*check); }
  engine* runtime;
  node* check;
};

}  // namespace

task task_of(engine& runtime, task_ref node) {
  return door::make<task>(runtime.threads().serial(), node.block, node.generation);
}

void completions::add(transfer& over, failure_ptr why) {
  if (over.stamp_to != nullptr) *over.stamp_to = over.stamp;
  if (over.reuses) {
    over.reuses->read->waiting = nullptr;
    // The task is still behind the check, so nobody else holds it.
    if (why && over.reuses->reader.block != nullptr) runtime_.flow().skip(*over.reuses->reader.block, why);
  }
  ended_.emplace_back(&over, std::move(why));
}

void completions::release(transfer& send) {
  if (--send.holds != 0) return;
  send.host = {};
  if (send.loan != nullptr) --send.loan->loans;
  // The program never asked for an inferred send, so only its receiver has something to report.
  add(send, send.route.inferred() ? nullptr : send.failed_input);
}

void completions::complete_all() {
  inbox_.close(ended_.size());
  for (const auto& [over, why] : ended_) {
    if (over->reuses && over->reuses->has_found_stale) [[unlikely]] {
      renew_copy(*over);
    } else {
      runtime_.flow().complete(*over->self, why);
    }
  }
  ended_.clear();
}

void completions::renew_copy(transfer& check) {
  std::vector<task> earlier;
  for (const task_ref each : check.reuses->earlier.all()) earlier.push_back(task_of(runtime_, each));
  const label name("receive", check.self->where);
  if (!check.matched) {
    runtime_.own_tasks().join(
        earlier, name.where,
        [runtime = &runtime_, waiting = check.self](const std::exception_ptr& /*thrown*/) {
          runtime->flow().complete(*waiting);
        });
    return;
  }
  // The check holds its place in the handle's order. It has its message, and so needs no channel.
  const use what{check.target, loosened(mode::write)};
  renewal fresh{{.target = check.target,
                 .route = {0, check.route.peer, static_cast<std::uint64_t>(space_kind::counted)},
                 .matched = std::move(check.matched)},
                &runtime_,
                check.self};
  const linked_node linked =
      runtime_.submissions().link_operation(std::move(fresh), name, {&what, 1}, earlier);
  renewal& receive = operation_of<renewal>(linked.self);
  receive.matched->receive = &receive;
  inbox_.submit(receive);
  runtime_.flow().launch(linked);
}

}  // namespace sidus::detail
