#include "transport/handle_access.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// Whether the bytes of its message are the elements in a buffer that stays where it is.
bool moves_plain_bytes(const transfer& moving) { return !moving.image && !moving.target->slow_path; }

bool allocating_calls_program(engine& runtime, const data& target) {
  return !target.has_host_buffer() && runtime.values().allocating_calls_program(*target.root);
}

}  // namespace

template <class Function>
void handle_access::call(bool may_reach_program, Function function) {
  if (!may_reach_program) return function();
  const scoped_flag in_program(is_in_program_);
  const call_to_program unlocked;
  function();
}

void handle_access::hold(transfer& send) try {
  if (send.failed_input || send.host) return;
  call(!moves_plain_bytes(send),
       [&] { send.host = host_lease::to_send(runtime_.values(), *send.target, send.image.get()); });
} catch (...) {
  send.failed_input = runtime_.failures().add(
      located(send.self->where,
              fmt::format("cannot send \"{}\": {}", send.target->name, text_of(std::current_exception()))));
}

std::size_t handle_access::follow_home(transfer& send) {
  coherence::homecoming state{};
  call(allocating_calls_program(runtime_, *send.target),
       [&] { state = runtime_.values().follow_home(*send.target); });
  send.on_device = !state.over;
  if (state.over) send.failed_input = state.failed;
  return state.bytes;
}

std::string handle_access::prepare(transfer& receive, std::size_t bytes) try {
  data& target = *receive.target;
  const std::size_t room = receive.image     ? receive.image->capacity()
                           : target.is_array ? target.bytes()
                                             : bytes;
  if (bytes > room || (bytes < room && !receive.may_be_short && !receive.image))
    return fmt::format("the message has {} bytes, but the handle has {}", bytes, room);
  receive.received_bytes = bytes;
  call(!moves_plain_bytes(receive) || allocating_calls_program(runtime_, target),
       [&] { receive.host = host_lease::to_receive(runtime_.values(), target, receive.image.get(), bytes); });
  return {};
} catch (const std::exception& problem) {
  return problem.what();
}

failure_ptr handle_access::finish(transfer& receive, std::string problem) {
  try {
    if (problem.empty() && !moves_plain_bytes(receive)) {
      call(true, [&] {
        receive.host.commit();
        runtime_.values().measure(*receive.target);
      });
    }
  } catch (...) {
    problem = "unpacking it failed: " + text_of(std::current_exception());
  }
  receive.host = {};
  if (problem.empty()) return nullptr;
  return runtime_.failures().add(located(
      receive.self->where, fmt::format("cannot receive \"{}\" from rank {}{}: {}", receive.target->name,
                                       receive.route.peer, describe_tag(receive.route), problem)));
}

}  // namespace sidus::detail
