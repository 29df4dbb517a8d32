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

/// Handles have the ids from 0 up.
constexpr std::int64_t edge_id = -1;

/// Throws if the uses write or reduce a handle in one way, and reach it in another.
void check_together(std::span<const use> uses, const label& user) {
  struct claim {
    const void* on;
    std::uint64_t view;
    const use* by;
  };
  std::vector<claim> claims;
  for (const use& access : uses) {
    if (access.how == mode::scratch) continue;
    if (const auto& family = ownership_of(*access.target).family) {
      family->for_each_level([&](const lineage& level, std::uint64_t view) {
        claims.push_back({&level, view, &access});
      });
    } else {
      claims.push_back({access.target, 0, &access});
    }
  }
  std::ranges::sort(claims, {}, [](const claim& each) {
    return std::tuple(each.on, each.by->how != mode::reduce, each.by->how == mode::read);
  });
  for (const claim* first = nullptr; const claim& next : claims) {
    if (first == nullptr || first->on != next.on) first = &next;
    if (first->by->how != mode::read && first->view != next.view) {
      misuse(user.where,
             fmt::format("\"{}\" writes \"{}\" and also uses \"{}\", which is another view of the same data",
                         user.text, first->by->target->name, next.by->target->name));
    }
    if (next.view == 0 && first->view == 0 && first->by->details != next.by->details) {
      misuse(user.where, fmt::format("task \"{}\" reduces \"{}\", and may not also use it in another way",
                                     user.text, next.by->target->name));
    }
  }
}

}  // namespace

template <class Transfer>
task cluster_state::post(Transfer operation, std::source_location where, std::span<const task> after) {
  const use what{operation.target, operation.sending ? mode::read : mode::write};
  const label name(operation.sending ? "send" : "receive", where);
  const linked_node linked = runtime_->link_operation(std::move(operation), name, {&what, 1}, after);
  transport_->submit(operation_of<Transfer>(linked.self));
  return runtime_->launch(linked);
}

task cluster_state::post_plain(data& target, channel route, bool sending, std::source_location where,
                               std::span<const task> after) {
  return post(transfer{transport_.get(), &target, route, sending}, where, after);
}

void cluster_state::refuse_rank(int rank, std::string_view role, std::source_location where) const {
  misuse(where, fmt::format("{} is rank {}, but the cluster's ranks are 0 to {}", role, rank, size_ - 1));
}

task cluster_state::transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag,
                                    transfer_callback done, std::source_location where) {
  require_open(where);
  if (what.empty()) return runtime_->join({}, where, std::move(done.function));
  const bool sending = what.front().how == mode::read;
  if (!has_rank(peer)) {
    refuse_rank(peer,
                fmt::format("the {} of \"{}\" with tag {}", sending ? "destination" : "source",
                            name_of(what.front().target), tag),
                where);
  }
  const channel route{tag, peer, false};
  task posted;
  if (what.size() == 1) {
    transfer plain{transport_.get(), what.front().target, route, sending};
    posted = done.function ? post(transfer_with_callback{std::move(plain), std::move(done)}, where)
                           : post(std::move(plain), where);
  } else {
    // Either all of the messages are posted or none.
    runtime_->check_handles(what, label(sending ? "send" : "receive", where));
    for (const use& each : what) {
      if (!sending || runtime_->plans().has_value(*each.target)) continue;
      misuse(where,
             fmt::format("send reads \"{}\", which has no value yet; write it first", each.target->name));
    }
    std::vector<task> parts;
    parts.reserve(what.size());
    const std::lock_guard held(submitting_);
    for (const use& each : what) parts.push_back(post_plain(*each.target, route, sending, where));
    posted = runtime_->join(parts, where, std::move(done.function));
  }
  poll_if_funneled();
  return posted;
}

std::int64_t cluster_state::reserve_ids(std::int64_t count) {
  const std::lock_guard held(submitting_);
  return std::exchange(next_id_, next_id_ + count);
}

void cluster_state::give_owner(data& target, std::int64_t id, int owner) {
  target.extra = std::make_unique<membership>(weak_from_this(), ownership(serial_, id, owner, rank_));
}

void cluster_state::check_distributed(std::span<const use> uses, const label& user) const {
  require_open(user.where);
  for (const use& access : uses) {
    if (access.how == mode::scratch ||
        (access.target != nullptr && ownership_of(*access.target).cluster == serial_))
      continue;
    runtime_->check_handle(access.target, user);
    misuse(user.where, fmt::format("\"{}\" was given \"{}\", a handle of another cluster", user.text,
                                   name_of(access.target)));
  }
  const std::lock_guard held(submitting_);
  bool may_clash = false;
  for (const use& access : uses) {
    if (access.how == mode::scratch) continue;
    const auto& family = ownership_of(*access.target).family;
    if (family && family->is_orphan()) {
      misuse(user.where, fmt::format("\"{}\" was given \"{}\", a child of a handle that has ended", user.text,
                                     access.target->name));
    }
    if (access.how == mode::reduce) check_reducible(*access.target, user.where);
    may_clash = may_clash || access.how == mode::reduce || (family && writes(access));
  }
  if (may_clash && uses.size() > 1) check_together(uses, user);
}

void cluster_state::post_inferred(data& target, std::optional<exchange> needed, std::source_location where) {
  if (!needed) return;
  ownership& shared = ownership_of(target);
  shared.transfers.push_back(
      ref_of(post_plain(target, {shared.id, needed->peer, true}, needed->sending, where)));
}

void cluster_state::bring(data& target, int reader, const label& user) {
  ownership& shared = ownership_of(target);
  // Only the owner can tell that there is no value. Throwing here alone would leave the ranks out of step, so
  // the mistake travels as a failed value.
  if (shared.owner == rank_ && (!std::exchange(shared.has_value, true) || shared.family) &&
      !runtime_->plans().has_value(target)) {
    runtime_->submit_failure(
        target, user,
        located(user.where, fmt::format("\"{}\" reads \"{}\", which has no value yet; write it first",
                                        user.text, target.name)));
  }
  post_inferred(target, shared.before_read(reader), user.where);
}

void cluster_state::note_write(data& target, int writer, std::source_location where) {
  ownership& shared = ownership_of(target);
  if (shared.family) shared.family->note_write(++writes_);
  post_inferred(target, shared.after_write(writer), where);
}

std::vector<task> cluster_state::carry_edges(const submission& wanted, int executor) {
  static constexpr std::size_t empty[] = {0};
  std::vector<task> awaited;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const task_origin origin = door::origin(earlier);
    if (origin.cluster == 0 || origin.rank == executor) {
      awaited.push_back(earlier);
    } else if (const bool sending = origin.rank == rank_; sending || executor == rank_) {
      data& token = *runtime_->create_private({label("edge", wanted.name.where), 1, empty, true}).release();
      awaited.push_back(post_plain(token, {edge_id, sending ? executor : origin.rank, true}, sending,
                                   wanted.name.where, {&earlier, 1}));
      runtime_->launch(runtime_->link_release(token));
    }
  }
  return awaited;
}

/// A mistake that only this rank can see must not leave it out of step, so it fails the task.
task cluster_state::submit_here(const submission& wanted) {
  try {
    runtime_->check(wanted);
  } catch (const error& mistake) {
    return runtime_->submit_failure(wanted, mistake.what());
  }
  return runtime_->submit(wanted);
}

task cluster_state::submit(const submission& wanted) {
  const std::source_location where = wanted.name.where;
  check_distributed(wanted.uses, wanted.name);
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const std::uint32_t cluster = door::origin(earlier).cluster;
    if (cluster != 0 && cluster != serial_)
      misuse(where, fmt::format("\"{}\" is to run after a task of another cluster", wanted.name.text));
  }
  const int executor = executing_rank(wanted.uses);
  if ((engine::bodies_of(*wanted.type) & processors_[static_cast<std::size_t>(executor)]) == 0 &&
      !wanted.type->internal) {
    if ((engine::bodies_of(*wanted.type) & runtime_->processors()) == 0) runtime_->refuse(wanted);
    throw no_worker_error(
        located(where, fmt::format("task \"{}\" belongs on rank {}, where no worker can run it",
                                   wanted.name.text, executor)));
  }

  task submitted;
  {
    const std::lock_guard held(submitting_);
    for (const use& access : wanted.uses) {
      if (access.how == mode::scratch) continue;
      settle_reductions(*access.target, static_cast<const reduction_rule*>(access.details));
      if (reads(access)) bring(*access.target, executor, wanted.name);
      if (access.how == mode::reduce) contribute(access, executor, where);
    }
    const std::vector<task> awaited = carry_edges(wanted, executor);
    if (executor == rank_) {
      submission local = wanted;
      local.after = awaited.data();
      submitted = submit_here(local);
    }
    for (const use& access : wanted.uses) {
      if (writes(access)) note_write(*access.target, executor, where);
    }
  }
  door::origin(submitted) = {static_cast<std::uint32_t>(serial_), executor};
  poll_if_funneled();
  return submitted;
}

void cluster_state::bring_everywhere(std::span<const use> wanted, std::source_location where) {
  require_may_wait_for_messages(where);
  const label user("acquire", where);
  check_distributed(wanted, user);
  std::unique_lock held(submitting_);
  std::vector<task_ref> posted;
  for (const use& each : wanted) {
    settle_reductions(*each.target);
    for (int reader = 0; reader != size_; ++reader) bring(*each.target, reader, user);
    std::ranges::copy(ownership_of(*each.target).transfers, std::back_inserter(posted));
  }
  held.unlock();
  // At the lower thread levels this is a wait for messages like any other, on the owner too.
  if (threading_ == thread_support::multiple) return;
  for (const task_ref transfer : posted) runtime_->wait_for(transfer, wait_style::polling);
  leave_mpi();
}

}  // namespace sidus::detail
