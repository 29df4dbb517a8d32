// The compiled half of the public classes.

#include <limits>
#include <new>

#include <sidus/sidus.hpp>

#include "base/diagnostics.hpp"
#include "replay/recording_registry.hpp"
#include "replay/recording_state.hpp"
#include "runtime/engine.hpp"
#include "runtime/engine_directory.hpp"

namespace sidus {
namespace {

using step_role = detail::recorded_step::role;

void require_not_recording(detail::engine& running, std::string_view call, std::source_location where) {
  detail::require_not_recording(running.threads().mine(), label(call, where));
}

/// Does something to a handle, or leaves that to the recording that this thread is making.
template <class Action>
void do_or_record(detail::engine& running, step_role role, const label& name, const detail::use& target,
                  Action action) {
  detail::recording_state* const open = detail::recording_state::of(running.threads().mine());
  if (open == nullptr) return action(running, *target.target);
  open->add_action(role, name, {&target, 1}, [&running, target, action] { action(running, *target.target); });
}

}  // namespace

runtime::runtime(const settings& wanted) : state_(detail::engine::start(wanted)) {}

runtime::~runtime() { state_->stop(); }

detail::data_pointer runtime::create(const detail::registration& wanted) {
  return state_->handles().create(wanted);
}

task runtime::submit_erased(const detail::submission& wanted) {
  state_->pace().before_task(wanted.name);
  return state_->submissions().submit(wanted);
}

detail::access_guard runtime::acquire_erased(std::span<const detail::use> wanted,
                                             std::source_location where) {
  require_not_recording(*state_, "acquire()", where);
  return state_->accesses().acquire(wanted, where);
}

detail::access_guard runtime::try_acquire_erased(std::span<const detail::use> wanted,
                                                 std::source_location where) {
  require_not_recording(*state_, "try_acquire()", where);
  state_->factory().check(wanted, label("acquire", where));
  return state_->accesses().try_acquire(wanted, where);
}

task runtime::acquire_async_erased(std::span<const detail::use> wanted,
                                   std::function<void(detail::access_guard)> granted,
                                   std::source_location where) {
  require_not_recording(*state_, "acquire_async()", where);
  state_->pace().before_transfer();
  return state_->accesses().acquire_async(wanted, std::move(granted), where);
}

detail::partition_parts runtime::partition_erased(detail::data* parent, std::span<const detail::cut> cuts,
                                                  std::source_location where) {
  state_->factory().check(parent, label("partition", where));
  return state_->handles().partition(*parent, cuts, true, where);
}

task runtime::copy_erased(std::span<const detail::use> to, std::span<const detail::use> from,
                          std::source_location where) {
  state_->factory().check(to, label("copy", where));
  state_->factory().check(from, label("copy", where));
  detail::check_copy(to, from, where);
  const bool is_recorded = detail::capture_of(state_->threads().mine()) != nullptr;
  for (std::size_t index = 0; !is_recorded && to.size() > 1 && index != to.size(); ++index) {
    state_->plans().check(std::array{to[index], from[index]}, label("copy", where));
  }
  std::vector<task> copies;
  copies.reserve(to.size());
  for (std::size_t index = 0; index != to.size(); ++index) {
    copies.push_back(detail::copy_through(
        [this](const detail::submission& copy) { return state_->submissions().submit(copy); },
        *to[index].target, *from[index].target, where));
  }
  if (!is_recorded) return state_->own_tasks().join(copies, where);
  if (copies.size() == 1) return copies.front();
  detail::fence_operation nothing;
  return state_->submissions().submit({label("copy", where),
                                       &detail::type_of_operation<detail::fence_operation>,
                                       &nothing,
                                       {},
                                       0,
                                       {},
                                       copies.data(),
                                       copies.size()});
}

void runtime::discard_erased(std::span<const detail::use> targets, std::source_location where) {
  state_->factory().check(targets, label("discard", where));
  for (const detail::use& each : targets.subspan(targets.empty() ? 0 : 1))
    state_->plans().check({&each, 1}, label("discard", where));
  for (const detail::use& each : targets) {
    // At the end of the order, it would drop a later value than the one that the body means.
    if (state_->nested().is_own_data(*each.target)) continue;
    do_or_record(
        *state_, step_role::discard, label("discard", where), each,
        [where](detail::engine& running, detail::data& target) { running.plans().discard(target, where); });
  }
}

void runtime::prefetch_erased(std::span<const detail::use> targets, processor kind, int index,
                              std::source_location where) {
  state_->factory().check(targets, label("prefetch", where));
  for (const detail::use& each : targets) {
    do_or_record(*state_, step_role::hint, label("prefetch", where), each,
                 [=](detail::engine& running, detail::data& target) {
                   running.own_tasks().prefetch(target, kind, index, where);
                 });
  }
}

void runtime::wont_use_erased(std::span<const detail::use> targets, std::source_location where) {
  state_->factory().check(targets, label("wont_use", where));
  for (const detail::use& each : targets) {
    do_or_record(*state_, step_role::hint, label("wont_use", where), each,
                 [where](detail::engine& running, detail::data& target) {
                   running.own_tasks().wont_use(target, where);
                 });
  }
}

task runtime::release_erased(std::span<detail::data_pointer* const> owners, std::source_location where) {
  require_not_recording(*state_, "release()", where);
  for (const detail::data_pointer* each : owners)
    state_->factory().check(each->get(), label("release", where));
  std::vector<task> releases;
  releases.reserve(owners.size());
  for (detail::data_pointer* each : owners) {
    state_->recordings().note_end(**each);
    releases.push_back(state_->handles().release_later(*each->release()));
  }
  return state_->own_tasks().join(releases, where);
}

std::vector<memory_usage> runtime::memories() const { return state_->counts().memories(); }

runtime_counters runtime::counters() const { return state_->counts().counters(); }

void runtime::wait_erased(bool writes_back, std::source_location where) {
  state_->waits().require_may_wait(where);
  const detail::watched_wait watched(state_->stalls(), "runtime::wait()", where);
  state_->waits().for_all();
  if (writes_back) (void)state_->updates().all(where);
  state_->flow().cancellations().end();
  if (const detail::failure_ptr first = state_->failures().take()) throw first->report();
}

void runtime::cancel(std::source_location where) { state_->flow().cancellations().cancel_all(where); }

void runtime::pause(std::source_location where) { state_->events().pause(where); }

void runtime::resume(std::source_location where) {
  state_->threads().require_own_process(where);
  if (!state_->events().resume()) detail::misuse(where, "resume() was called more often than pause()");
}

int runtime::workers(processor kind) const noexcept { return state_->workers().count(kind); }

bool task::done() const {
  detail::require_not_recorded(*this, label("done()", {}));
  const auto running = detail::find_engine(runtime_);
  return !running || detail::is_done({node_, generation_});
}

void task::wait(std::source_location where) const {
  detail::require_not_recorded(*this, label("wait()", where));
  const auto running = detail::find_engine(runtime_);
  if (!running) return;
  running->waits().require_may_wait_for(detail::task_ref{node_, generation_}, where);
  const detail::watched_wait watched(running->stalls(), "task::wait()", where);
  running->waits().for_task(detail::task_ref{node_, generation_});
  running->failures().rethrow({node_, generation_});
}

void task::cancel(std::source_location where) const {
  detail::require_not_recorded(*this, label("cancel()", where));
  if (const auto running = detail::find_engine(runtime_))
    running->flow().cancellations().cancel({node_, generation_}, where);
}

namespace detail {

void data_releaser::operator()(data* target) const noexcept {
  target->owner->recordings().end_handle(
      *target, [](data& ending) noexcept { ending.owner->handles().release(ending); });
}

void guard_releaser::operator()(node* held) const noexcept { owner->accesses().end(*held); }

void partition_releaser::operator()(partition_state* state) const noexcept {
  const auto end = [](partition_state& view) noexcept {
    if (view.body != 0) {
      for (data* child : view.children) child->plan->member_of = nullptr;
    } else if (!view.owner->stopped()) {
      for (data* child : view.children) {
        if (child->extra) child->extra->before_release(*child);
      }
      view.owner->plans().retire(view);
    }
    delete &view;
  };
  state->body != 0 ? end(*state) : state->owner->recordings().end_view(*state, end);
}

std::shared_ptr<pinned_blocks> pinned_blocks_of(runtime& owner) {
  return door::inside(owner)->host().programs_blocks();
}

void* allocate_pinned(pinned_blocks& from, std::size_t count, std::size_t element_bytes,
                      std::size_t alignment) {
  if (count > std::numeric_limits<std::size_t>::max() / element_bytes) throw std::bad_array_new_length();
  return from.allocate(count * element_bytes, alignment);
}

void free_pinned(pinned_blocks& from, void* block) noexcept { from.free(block); }

const binding* host_binding(const data* target) noexcept { return &target->host; }

std::string_view name_of(const data* target) noexcept {
  return target != nullptr ? std::string_view(target->name) : std::string_view();
}

std::size_t extent_of(const data* target, std::size_t dimension) noexcept {
  if (target == nullptr) return 0;
  return dimension < target->shape.rank() ? target->shape.extents()[dimension] : 1;
}

void wait_for(data* target, bool writes_back, std::source_location where) {
  if (target == nullptr) misuse(where, "wait() was called on an empty or moved-from handle");
  target->owner->handles().wait_for(*target, writes_back, where);
}

}  // namespace detail
}  // namespace sidus
