#include "exec/host_accesses.hpp"

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

struct acquire_request {
  wait_room& room;
  std::atomic<bool> granted{false};
  failure_ptr failed_input{};
};

struct acquire_operation {
  bool start(node& /*self*/, const failure_ptr& failed_input) const {
    wait_room& room = request->room;
    request->failed_input = failed_input;
    request->granted.store(true);  // The waiter may end the node, and with it this object, from here on.
    room.news.ring();
    return false;
  }

  acquire_request* request;
  bool began = false;
  held_accesses::entry listing{};
};

}  // namespace

access_guard host_accesses::acquire(std::span<const use> wanted, std::source_location where) {
  with_.waits.require_may_wait(where);
  acquire_request request{with_.room};
  const linked_node linked =
      with_.submitter.link_operation(acquire_operation{&request}, label("acquire", where), wanted);
  node& held = linked.self;
  held.uncounted = true;
  const watched_wait watched(with_.stalls, "acquire()", where, ref_to(held));
  with_.flow.launch(linked);
  with_.waits.until([&] { return request.granted.load(); });

  ++count_;
  with_.listed.add(operation_of<acquire_operation>(held).listing, held);
  access_guard access(&held, {with_.owner});
  failure_ptr why = request.failed_input;
  try {
    if (!why) with_.values.begin_on_host(held.accesses(), holder::lasting);
  } catch (const error& no_room) {
    why = with_.failures.add(located(where, no_room.what()));
  }
  if (why) {
    for (const node_access each : held.accesses()) {
      if (each.writes() && !each.reads()) coherence::mark_failed(data_of(each), why);
    }
    throw why->report();
  }
  operation_of<acquire_operation>(held).began = true;
  return access;
}

void host_accesses::end(node& held) noexcept try {
  if (with_.room.threads.is_inherited()) return;
  const std::exception_ptr thrown = operation_of<acquire_operation>(held).began
                                        ? with_.values.end_on_host(held.accesses(), holder::lasting)
                                        : nullptr;
  with_.listed.remove(operation_of<acquire_operation>(held).listing);
  --count_;
  with_.flow.complete(held, thrown ? with_.failures.add_for(held, thrown) : nullptr);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
