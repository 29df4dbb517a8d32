#include "exec/host_accesses.hpp"

#include <algorithm>
#include <thread>
#include <vector>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// Ends when an asynchronous access has begun or failed.
struct grant_notice {
  static constexpr node_kind kind_of_node = node_kind::event;
  static bool start(node& /*self*/, const failure_ptr& /*failed_input*/) { return false; }
  void ended(const std::exception_ptr& /*failure*/) {
    if (access) granted(std::move(access));
  }

  std::function<void(access_guard)> granted;
  access_guard access{};
};

}  // namespace

/// It belongs to the thread that waits for its access or, once that has been interrupted, to the node.
struct host_accesses::acquire_request {
  enum class stage : std::uint8_t { waiting, granted, abandoned };

  explicit acquire_request(wait_room& waiters) : room(waiters) {}

  wait_room& room;
  std::atomic<stage> reached{stage::waiting};
  failure_ptr failed_input{};
};

struct host_accesses::acquire_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    if (request == nullptr) return owner->hand_over(self, failed_input);
    wait_room& room = request->room;
    request->failed_input = failed_input;
    // The waiter may end the node, and with it this object, from here on.
    if (request->reached.exchange(acquire_request::stage::granted) == acquire_request::stage::abandoned) {
      delete request;
      fail_unwritten(self);
      return true;
    }
    room.news.ring();
    return false;
  }

  /// An access that nobody took has dropped the values that it was to overwrite.
  static void fail_unwritten(node& self) {
    for (const node_access each : self.accesses()) {
      if (!each.writes() || each.reads()) continue;
      const std::string text = located(self.where, "the acquire that was to write the value was interrupted");
      coherence::mark_failed(data_of(each), std::make_shared<failure>(text, cancelled_cause()));
    }
  }

  host_accesses* owner;
  /// An asynchronous one has a notice instead.
  acquire_request* request;
  node* notice = nullptr;
  std::thread::id asker = std::this_thread::get_id();
  bool began = false;
  held_accesses::entry listing{};
};

access_guard host_accesses::acquire(std::span<const use> wanted, std::source_location where) {
  with_.waits.require_may_wait_for(wanted, where);
  return link_and_wait(wanted, where, false);
}

access_guard host_accesses::try_acquire(std::span<const use> wanted, std::source_location where) {
  with_.waits.require_may_wait_for(wanted, where);
  const auto is_busy = [&](const use& each) {
    return with_.plans.is_busy(*each.target, each.how != mode::read);
  };
  // Settling changes views, which a try that fails should leave open.
  if (std::ranges::any_of(wanted, is_busy)) return {};
  for (const use& each : wanted) with_.plans.settle(*each.target, where, true);
  if (std::ranges::any_of(wanted, is_busy)) return {};
  // Another thread may still come first. A pure write changes what the planner knows as it is linked, so it
  // cannot be withdrawn then, and is kept for handles that have nothing to read.
  std::vector<use> uses(wanted.begin(), wanted.end());
  for (use& each : uses) {
    if (each.how == mode::write && with_.plans.has_value(*each.target) &&
        !coherence::failure_of(*each.target))
      each.how = mode::read_write;
  }
  return link_and_wait(uses, where, std::ranges::count(uses, mode::write, &use::how) == 0);
}

access_guard host_accesses::link_and_wait(std::span<const use> wanted, std::source_location where,
                                          bool may_withdraw) {
  using stage = acquire_request::stage;
  auto request = std::make_unique<acquire_request>(with_.room);
  const linked_node linked =
      with_.submitter.link_operation(acquire_operation{this, request.get()}, label("acquire", where), wanted);
  node& held = linked.self;
  held.uncounted = true;
  if (may_withdraw && linked.hold != 0 && held.blockers.load() != linked.hold) {
    held.executed = true;  // It keeps its place in the order, and does nothing there.
    with_.flow.launch(linked);
    return {};
  }
  const watched_wait watched(with_.stalls, "acquire()", where, ref_to(held));
  ++asked_for_;
  with_.flow.launch(linked);
  std::exception_ptr interruption;
  try {
    with_.waits.until([&] { return request->reached.load() == stage::granted; });
  } catch (...) {
    if (request->reached.exchange(stage::abandoned) == stage::waiting) {
      (void)request.release();
      --asked_for_;
      throw;
    }
    interruption = std::current_exception();
  }

  ++count_;
  --asked_for_;
  with_.listed.add(operation_of<acquire_operation>(held).listing, held);
  access_guard access(&held, {with_.owner});
  const failure_ptr why = begin(held, request->failed_input);
  if (interruption) {
    acquire_operation::fail_unwritten(held);
    std::rethrow_exception(interruption);
  }
  if (why) throw why->report();
  return access;
}

failure_ptr host_accesses::begin(node& held, failure_ptr failed_input) {
  failure_ptr why = std::move(failed_input);
  try {
    if (!why) with_.values.begin_on_host(held.accesses(), holder::lasting);
  } catch (const error& no_room) {
    why = with_.failures.add(located(held.where, no_room.what()));
  }
  for (const node_access each : held.accesses()) {
    if (why && each.writes() && !each.reads()) coherence::mark_failed(data_of(each), why);
  }
  operation_of<acquire_operation>(held).began = !why;
  return why;
}

task host_accesses::acquire_async(std::span<const use> wanted, std::function<void(access_guard)> granted,
                                  std::source_location where) {
  const label name("acquire", where);
  const linked_node access = with_.submitter.link_operation(acquire_operation{this, nullptr}, name, wanted);
  // A wait for everything covers the callback, but not the end of the access.
  access.self.uncounted = true;
  try {
    const linked_node notice = with_.submitter.link_operation(grant_notice{std::move(granted)}, name, {});
    operation_of<acquire_operation>(access.self).notice = &notice.self;
    ++asked_for_;
    const task handed_over = with_.flow.launch(notice);
    with_.flow.launch(access);
    return handed_over;
  } catch (const std::bad_alloc&) {
    out_of_memory();
  }
}

bool host_accesses::hand_over(node& held, const failure_ptr& failed_input) {
  auto& operation = operation_of<acquire_operation>(held);
  node& notice = *operation.notice;
  const failure_ptr why = begin(held, failed_input);
  if (why) {
    with_.flow.fail(notice, why);
  } else {
    ++count_;
    with_.listed.add(operation.listing, held, operation.asker);
    operation_of<grant_notice>(notice).access = access_guard(&held, {with_.owner});
  }
  --asked_for_;
  // The callback may end the access, which starts the next one, and so on down a long chain.
  with_.flow.complete_soon(notice);
  return why != nullptr;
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
