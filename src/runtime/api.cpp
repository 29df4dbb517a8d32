// The compiled half of the public classes.

#include <sidus/sidus.hpp>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus {

runtime::runtime(const settings& wanted) : state_(detail::engine::start(wanted)) {}

runtime::~runtime() { state_->stop(); }

detail::data_pointer runtime::create(const detail::registration& wanted) { return state_->create(wanted); }

task runtime::submit_erased(const detail::submission& wanted) { return state_->submit(wanted); }

detail::acquired runtime::acquire_erased(detail::use wanted, std::source_location where) {
  return state_->acquire(wanted, where);
}

void runtime::wait(std::source_location where) {
  detail::require_may_wait(where);
  state_->wait_for_all();
  if (const detail::failure_ptr first = state_->failures().take()) throw first->report();
}

int runtime::workers(processor kind) const noexcept { return state_->workers(kind); }

bool task::done() const {
  const auto running = detail::engine::find(runtime_);
  return !running || detail::is_done({node_, generation_});
}

void task::wait(std::source_location where) const {
  detail::require_may_wait(where);
  const auto running = detail::engine::find(runtime_);
  if (!running) return;
  running->wait_for(detail::task_ref{node_, generation_});
  running->rethrow_failure({node_, generation_});
}

namespace detail {

void data_releaser::operator()(data* target) const noexcept { target->owner->release(*target); }

void guard_releaser::operator()(node* held) const noexcept { owner->end_access(*held); }

std::string_view name_of(const data* target) noexcept {
  return target != nullptr ? std::string_view(target->name) : std::string_view();
}

std::size_t extent_of(const data* target, std::size_t dimension) noexcept {
  if (target == nullptr) return 0;
  return dimension < target->shape.rank() ? target->shape.extents()[dimension] : 1;
}

void wait_for(data* target, std::source_location where) {
  if (target == nullptr) misuse(where, "wait() was called on an empty or moved-from handle");
  target->owner->wait_for(*target, where);
}

}  // namespace detail
}  // namespace sidus
