// A handle's life: creation, host access, waits and release.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "base/diagnostics.hpp"
#include "exec/write_back.hpp"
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
  bool began = false;
  held_accesses::entry listing{};
};

layout checked_layout(const registration& wanted) {
  try {
    const layout shape(wanted.element_bytes, wanted.extents, wanted.strides);
    if (wanted.borrowed && wanted.address == nullptr && shape.packed_bytes() != 0) {
      throw std::invalid_argument("its pointer is null");
    }
    if (!wanted.borrowed && wanted.object != nullptr && wanted.object->create == nullptr) {
      throw std::invalid_argument(
          "its type has no default constructor, so the handle needs an object to borrow");
    }
    return shape;
  } catch (const std::invalid_argument& reason) {
    misuse(wanted.name.where, fmt::format("cannot create \"{}\": {}", wanted.name.text, reason.what()));
  }
}

std::unique_ptr<data> make_data(std::shared_ptr<engine> owner, const registration& wanted) {
  auto fresh = std::make_unique<data>(std::move(owner), wanted.name, checked_layout(wanted), wanted.object);
  fresh->borrowed = fresh->updated_by_waits = wanted.borrowed;
  fresh->read_only = wanted.read_only;
  fresh->host.address = const_cast<void*>(wanted.address);
  return fresh;
}

bool is_at_rest(data& target) {
  if (!std::ranges::all_of(current_group(target), is_released)) return false;
  const std::uint32_t status = target.status.load();
  return (status & data::writing_back) == 0 &&
         ((status & (data::on_host | data::failed)) != 0 || !target.has_value);
}

}  // namespace

/// A handle's last access. Over the caller's memory it reads, which brings the value home.
struct engine::release_operation {
  static constexpr bool drops_value = true;

  bool start(engine& runtime, node& self, const failure_ptr& failed_input) const {
    if (failed_input && reports) {
      runtime.failures_.blame_unless_reported(ref_to(self), failed_input);
    } else if (failed_input && !failed_input->reported) {
      warn(fmt::format("\"{}\" ends without a valid value: {}", target->name, failed_input->message));
    }
    runtime.values_.free_buffers(*target);
    if (target->updated_by_waits) runtime.borrowed_.remove(*target);
    if (!keep) delete target;
    return true;
  }

  data* target;
  /// Whether the handle outlives the runtime, and so needs its description.
  bool keep;
  /// Whether the program has the task, and so can hear of a failed value.
  bool reports;
};

data_pointer engine::create(const registration& wanted) {
  threads_.require_own_process(wanted.name.where);
  return enlist(make_data(shared_from_this(), wanted));
}

std::unique_ptr<data> engine::create_private(const registration& wanted) {
  // The engine outlives it, and counting references would make every thread write one line.
  auto fresh = make_data(std::shared_ptr<engine>(std::shared_ptr<engine>(), this), wanted);
  if (checker_) checker_->note_creation(*fresh);
  values_.adopt(*fresh);
  return fresh;
}

std::unique_ptr<data> engine::create_like(const data& model) {
  auto fresh = make_data(std::shared_ptr<engine>(std::shared_ptr<engine>(), this),
                         {.name = label(model.name, model.where),
                          .element_bytes = model.shape.element_bytes(),
                          .extents = {model.shape.extents(), model.shape.rank()},
                          .object = model.object});
  if (checker_) checker_->note_creation(*fresh);
  fresh->foreign = model.foreign;
  if (model.outside) fresh->outside = model.outside->clone(*fresh);
  values_.adopt(*fresh);
  return fresh;
}

void engine::destroy_private(data& target) noexcept {
  values_.free_buffers(target);
  delete &target;
}

data_pointer engine::enlist(std::unique_ptr<data> fresh) {
  if (checker_) checker_->note_creation(*fresh);
  const bool is_exclusive = fresh->borrowed && fresh->updated_by_waits;  // C handles may overlap.
  try {
    if (is_exclusive) borrowed_.add(*fresh);
    if (is_exclusive && checker_) checker_->note_borrowing(*fresh);
    values_.adopt(*fresh);
  } catch (...) {
    if (is_exclusive) borrowed_.remove(*fresh);
    if (checker_) checker_->note_end(*fresh);
    throw;
  }
  admission_.note_creation(*fresh);
  const std::lock_guard held(handles_lock_);
  fresh->next_live = std::exchange(live_handles_, fresh.get());
  if (fresh->next_live != nullptr) fresh->next_live->previous_live = fresh.get();
  return data_pointer(fresh.release());
}

void engine::unlist(data& target) {
  if (checker_) checker_->note_end(target);
  values_.outdated().remove_for_good(target);
  admission_.note_end(target);
  const std::lock_guard held(handles_lock_);
  (target.previous_live != nullptr ? target.previous_live->next_live : live_handles_) = target.next_live;
  if (target.next_live != nullptr) target.next_live->previous_live = target.previous_live;
}

linked_node engine::link_release(data& target, bool keep, bool reports) {
  release_operation operation{&target, keep, reports};
  const use what{&target, target.borrowed && target.has_value ? mode::read_write : mode::write};
  const linked_node linked = link_unchecked(
      {label("release", target.where), &type_of_operation<release_operation>, &operation, {&what, 1}, 0}, 0);
  admission_.frees(linked.self, target);
  return linked;
}

linked_node engine::link_release(data& target) { return link_release(target, false, false); }

void engine::wind_up(data& target) {
  if (target.extra) target.extra->before_release(target);
  if (data* only = &target; target.plan) planner_.dissolve({&only, 1});
}

task engine::release_later(data& target) try {
  wind_up(target);
  unlist(target);
  return launch(link_release(target, false, true));
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::release(data& target) noexcept try {
  if (stopped_.load()) {
    delete &target;  // This may be the engine's last owner.
    return;
  }
  if (threads_.is_inherited()) return;
  wind_up(target);
  const bool must_wait = target.borrowed;  // The handle may be gone as soon as its release is submitted.
  if (must_wait && !may_wait() && !is_at_rest(target)) {
    if (is_abandoned()) return;
    fatal(located(
        target.where,
        fmt::format("a body, a callback or a capture destroyed \"{}\", which borrows memory and is still "
                    "in use; that needs a wait, which is not allowed there",
                    target.name)));
  }
  unlist(target);
  const task_ref last = ref_of(launch(link_release(target)));
  if (!must_wait || !may_wait()) return;
  const watched_wait watched(stalls_, "the destructor of a handle");
  if (std::uncaught_exceptions() != 0) {
    for (progress_source* source : progress_.sources())
      source->wait_while_unwinding([&] { return is_done(last); });
  }
  wait_for(last);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::end_handle(data& target) {
  wind_up(target);
  unlist(target);
  launch(link_release(target));
}

std::vector<data*> engine::live_handles() {
  const std::lock_guard held(handles_lock_);
  std::vector<data*> targets;
  for (data* target = live_handles_; target != nullptr; target = target->next_live) targets.push_back(target);
  return targets;
}

void engine::detach_handles() {
  planner_.dissolve(live_handles());
  wait_for_all();
  for (data* target : live_handles()) {
    values_.outdated().remove_for_good(*target);
    launch(link_release(*target, true, false));
  }
  wait_for_all();
}

access_guard engine::acquire(std::span<const use> wanted, std::source_location where) {
  require_may_wait(where);
  acquire_request request;
  const linked_node linked = link_operation(acquire_operation{&request}, label("acquire", where), wanted);
  node& held = linked.self;
  held.uncounted = true;
  const watched_wait watched(stalls_, "acquire()", where, ref_to(held));
  launch(linked);
  wait_until([&] { return request.granted.load(); });

  ++host_accesses_;
  held_accesses_.add(operation_of<acquire_operation>(held).listing, held);
  access_guard access(&held, {this});
  failure_ptr why = request.failed_input;
  try {
    if (!why) values_.begin_on_host(held.accesses(), holder::lasting);
  } catch (const error& no_room) {
    why = failures_.add(located(where, no_room.what()));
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

void engine::end_access(node& held) noexcept try {
  if (threads_.is_inherited()) return;
  const std::exception_ptr thrown = operation_of<acquire_operation>(held).began
                                        ? values_.end_on_host(held.accesses(), holder::lasting)
                                        : nullptr;
  held_accesses_.remove(operation_of<acquire_operation>(held).listing);
  --host_accesses_;
  complete(held, thrown ? failures_.add_for(held, thrown) : nullptr);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::wait_for(data& target, bool writes_back, std::source_location where) {
  require_may_wait(where);
  const watched_wait watched(stalls_, "handle::wait()", where);
  if (!stopped_.load()) planner_.settle(target, where);
  for (const task_ref member : current_group(target)) wait_for(member);
  failure_ptr why = writes_back && !stopped_.load() ? write_back_one(*this, target, where) : nullptr;
  if (!why) why = coherence::failure_of(target);
  if (why) throw why->report();
}

}  // namespace sidus::detail
