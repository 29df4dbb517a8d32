// A handle's life: creation, host access, waits and release.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

struct acquire_request {
  std::atomic<bool> granted{false};
  failure_ptr failed_input;
};

struct acquire_operation {
  bool start(engine& runtime, node& /*self*/, const failure_ptr& failed_input) const {
    request->failed_input = failed_input;
    request->granted.store(true);  // The waiter may end the node, and with it this object, from here on.
    runtime.room().news.ring();
    return false;
  }

  acquire_request* request;
};

layout checked_layout(const registration& wanted) {
  try {
    const layout shape(wanted.element_bytes, wanted.extents, wanted.strides);
    if (wanted.borrowed && wanted.address == nullptr && shape.packed_bytes() != 0) {
      throw std::invalid_argument("its pointer is null");
    }
    return shape;
  } catch (const std::invalid_argument& reason) {
    misuse(wanted.name.where, fmt::format("cannot create \"{}\": {}", wanted.name.text, reason.what()));
  }
}

bool is_at_rest(data& target) {
  if (!std::ranges::all_of(current_group(target), is_released)) return false;
  const std::uint32_t status = target.status.load();
  return (status & data::homebound) == 0 && (status & (data::on_host | data::failed)) != 0;
}

}  // namespace

/// A handle's last access. Over the caller's memory it reads, which brings the value home.
struct engine::release_operation {
  bool start(engine& runtime, node& /*self*/, const failure_ptr& failed_input) const {
    if (failed_input && !failed_input->reported) {
      warn(fmt::format("\"{}\" ends without a valid value: {}", target->name, failed_input->message));
    }
    runtime.values_.free_buffers(*target);
    if (!keep) delete target;
    return true;
  }

  data* target;
  /// Whether the handle outlives the runtime, and so needs its description.
  bool keep;
};

data_pointer engine::create(const registration& wanted) {
  auto fresh = std::make_unique<data>(shared_from_this(), wanted.name, checked_layout(wanted));
  values_.adopt(*fresh, wanted.borrowed, const_cast<void*>(wanted.address));
  const std::lock_guard held(handles_lock_);
  fresh->next_live = std::exchange(live_handles_, fresh.get());
  if (fresh->next_live != nullptr) fresh->next_live->previous_live = fresh.get();
  return data_pointer(fresh.release());
}

void engine::unlist(data& target) {
  const std::lock_guard held(handles_lock_);
  (target.previous_live != nullptr ? target.previous_live->next_live : live_handles_) = target.next_live;
  if (target.next_live != nullptr) target.next_live->previous_live = target.previous_live;
}

task_ref engine::submit_release(data& target, bool keep) {
  const linked_node linked = link_operation(release_operation{&target, keep}, label("release", target.where),
                                            {&target, target.borrowed ? mode::read_write : mode::write});
  const task_ref self = ref_to(linked.self);
  launch(linked);
  return self;
}

void engine::release(data& target) noexcept {
  if (stopped_.load()) {
    delete &target;  // This may be the engine's last owner.
    return;
  }
  const bool must_wait = target.borrowed;  // The handle may be gone as soon as its release is submitted.
  if (must_wait && this_thread.inside_runtime && !is_at_rest(target)) {
    fatal(located(
        target.where,
        fmt::format("a body, a callback or a capture destroyed \"{}\", which borrows memory and is still "
                    "in use; that needs a wait, which is not allowed there",
                    target.name)));
  }
  unlist(target);
  const task_ref last = submit_release(target, false);
  if (!must_wait || this_thread.inside_runtime) return;
  if (std::uncaught_exceptions() != 0) {
    for (progress_source* source : progress_.sources())
      source->wait_while_unwinding([&] { return is_done(last); });
  }
  wait_for(last);
}

void engine::detach_handles() {
  {
    const std::lock_guard held(handles_lock_);
    for (data* target = live_handles_; target != nullptr; target = target->next_live)
      submit_release(*target, true);
  }
  wait_for_all();
}

acquired engine::acquire(use wanted, std::source_location where) {
  require_may_wait(where);
  acquire_request request;
  const linked_node linked = link_operation(acquire_operation{&request}, label("acquire", where), wanted);
  linked.self.uncounted = true;
  launch(linked);
  wait_until([&] { return request.granted.load(); });

  ++host_accesses_;
  acquired access{{&linked.self, {this}}, {}};
  if (request.failed_input) throw request.failed_input->report();
  try {
    if (wanted.how != mode::read) values_.claim_host(*wanted.target);
  } catch (const error& no_room) {
    const failure_ptr why = failures_.add(located(where, no_room.what()));
    coherence::spoil(*wanted.target, why);
    throw why->report();
  }
  access.copy = wanted.target->host;
  return access;
}

void engine::end_access(node& held) noexcept {
  --host_accesses_;
  complete(held);
}

void engine::wait_for(data& target, std::source_location where) {
  require_may_wait(where);
  for (const task_ref member : current_group(target)) wait_for(member);
  if (const failure_ptr why = coherence::failure_of(target)) throw why->report();
}

}  // namespace sidus::detail
