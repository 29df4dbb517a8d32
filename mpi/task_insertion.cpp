// Puts transfers in the graph: those that the program asks for, and those that its tasks imply.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster_state.hpp"

namespace sidus::detail {
namespace {

struct transfer_with_callback : transfer {
  void ended(const std::exception_ptr& thrown) const { done.function(thrown); }
  transfer_callback done;
};

}  // namespace

template <class Transfer>
task cluster_state::post(Transfer operation, std::source_location where) {
  const use what{operation.target, operation.sending ? mode::read : mode::write};
  const label name(operation.sending ? "send" : "receive", where);
  const linked_node linked = runtime_->link_operation(std::move(operation), name, what);
  transport_->submit(operation_of<Transfer>(linked.self));
  return runtime_->launch(linked);
}

void cluster_state::refuse_rank(int rank, std::string_view role, std::source_location where) const {
  misuse(where, fmt::format("{} is rank {}, but the cluster's ranks are 0 to {}", role, rank, size_ - 1));
}

task cluster_state::transfer_by_tag(use what, int peer, std::int64_t tag, transfer_callback done,
                                    std::source_location where) {
  require_open(where);
  const bool sending = what.how == mode::read;
  if (!has_rank(peer)) {
    refuse_rank(peer,
                fmt::format("the {} of \"{}\" with tag {}", sending ? "destination" : "source",
                            name_of(what.target), tag),
                where);
  }
  transfer plain{transport_.get(), what.target, {tag, peer, false}, sending};
  const task posted = done.function ? post(transfer_with_callback{std::move(plain), std::move(done)}, where)
                                    : post(std::move(plain), where);
  poll_if_funneled();
  return posted;
}

std::int64_t cluster_state::reserve_ids(std::int64_t count) {
  const std::lock_guard held(submitting_);
  return std::exchange(next_id_, next_id_ + count);
}

void cluster_state::give_owner(data& target, std::int64_t id, int owner) const {
  target.extra = std::make_unique<ownership>(serial_, id, owner, rank_);
}

void cluster_state::check_distributed(const data* target, const label& user) const {
  if (target != nullptr && ownership_of(*target).cluster == serial_) return;
  runtime_->check_handle(target, user);
  misuse(user.where,
         fmt::format("\"{}\" was given \"{}\", a handle of another cluster", user.text, name_of(target)));
}

void cluster_state::post_inferred(data& target, std::optional<exchange> needed, std::source_location where) {
  if (!needed) return;
  ownership& shared = ownership_of(target);
  const channel route{shared.id, needed->peer, true};
  shared.transfers.push_back(
      ref_of(post(transfer{transport_.get(), &target, route, needed->sending}, where)));
}

void cluster_state::bring(data& target, int reader, const label& user) {
  ownership& shared = ownership_of(target);
  // Only the owner can tell that there is no value. Throwing here alone would leave the ranks out of step, so
  // the mistake travels as a failed value.
  if (shared.owner == rank_ && !std::exchange(shared.has_value, true) && !grant_value(target)) {
    const std::string text =
        fmt::format("\"{}\" reads \"{}\", which has no value yet; write it first", user.text, target.name);
    coherence::spoil(target, runtime_->failures().add(located(user.where, text)));
  }
  post_inferred(target, shared.before_read(reader), user.where);
}

task cluster_state::submit(const submission& wanted) {
  const std::source_location where = wanted.name.where;
  require_open(where);
  for (const use& access : wanted.uses) check_distributed(access.target, wanted.name);
  const int executor = executing_rank(wanted.uses);
  if ((engine::bodies_of(*wanted.type) & processors_[static_cast<std::size_t>(executor)]) == 0) {
    if ((engine::bodies_of(*wanted.type) & runtime_->processors()) == 0) runtime_->refuse(wanted);
    throw no_worker_error(
        located(where, fmt::format("task \"{}\" belongs on rank {}, where no worker can run it",
                                   wanted.name.text, executor)));
  }

  task submitted;
  {
    const std::lock_guard held(submitting_);
    for (const use& access : wanted.uses) {
      if (reads(access)) bring(*access.target, executor, wanted.name);
    }
    if (executor == rank_) submitted = runtime_->submit(wanted);
    for (const use& access : wanted.uses) {
      if (writes(access))
        post_inferred(*access.target, ownership_of(*access.target).after_write(executor), where);
    }
  }
  poll_if_funneled();
  return submitted;
}

void cluster_state::bring_everywhere(data* target, std::source_location where) {
  require_may_wait_for_messages(where);
  const label user("acquire", where);
  check_distributed(target, user);
  std::unique_lock held(submitting_);
  for (int reader = 0; reader != size_; ++reader) bring(*target, reader, user);
  const std::vector<task_ref> posted = ownership_of(*target).transfers;
  held.unlock();
  // At the lower thread levels this is a wait for messages like any other, on the owner too.
  if (threading_ == thread_support::multiple) return;
  for (const task_ref transfer : posted) runtime_->wait_for(transfer, wait_style::polling);
  leave_mpi();
}

}  // namespace sidus::detail
