// Puts transfers in the graph: those that the program asks for, and those that are inferred.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {
namespace {

struct transfer_with_callback : transfer {
  void ended(const std::exception_ptr& thrown) const { done.function(thrown); }
  transfer_callback done;
};

}  // namespace

std::uint64_t cluster_state::fingerprint(const transfer& message) const {
  const auto from = static_cast<std::uint64_t>(message.sending ? rank_ : message.route.peer);
  const auto to = static_cast<std::uint64_t>(message.sending ? message.route.peer : rank_);
  std::uint64_t mixed = message.route.space;
  for (const std::uint64_t part :
       {from << 32 | to, static_cast<std::uint64_t>(message.route.tag), message.number}) {
    mixed = (mixed ^ part) * 0x9E3779B97F4A7C15U;
    mixed ^= mixed >> 29;
  }
  return mixed | 1U;
}

void cluster_state::note_submitter() {
  const std::thread::id me = std::this_thread::get_id();
  if (!this_thread.inside_runtime && submitters_.size() < 2 && std::ranges::count(submitters_, me) == 0)
    submitters_.push_back(me);
}

template <class Transfer>
linked_node cluster_state::link_transfer(Transfer operation, std::source_location where,
                                         std::span<const task> after) {
  const use what{operation.target, operation.sending ? mode::read : mode::write};
  const label name(operation.sending ? "send" : "receive", where);
  const bool inferred = operation.route.inferred();
  const std::uint64_t mark = inferred ? fingerprint(operation) : 0;
  const linked_node linked = runtime_->link_operation(std::move(operation), name, {&what, 1}, after);
  if (inferred) {
    imbalance_ += what.how == mode::read ? mark : -mark;
    note_submitter();
  }
  transport_->submit(operation_of<Transfer>(linked.self));
  return linked;
}

task cluster_state::transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag,
                                    transfer_callback done, std::source_location where,
                                    mpi::send_options how) {
  require_open(where);
  runtime_->keep_pace();
  if (what.empty()) return runtime_->join({}, where, std::move(done.function));
  const bool sending = what.front().how == mode::read;
  if (!has_rank(peer)) {
    require_rank(peer,
                 fmt::format("the {} of \"{}\" with tag {}", sending ? "destination" : "source",
                             name_of(what.front().target), tag),
                 where);
  }
  const auto plain = [&](const use& each) {
    return transfer{.target = each.target,
                    .route = {tag, peer},
                    .sending = sending,
                    .synchronous = how.synchronous,
                    .priority = how.priority};
  };
  task posted;
  if (what.size() == 1) {
    posted = runtime_->launch(
        done.function ? link_transfer(transfer_with_callback{plain(what.front()), std::move(done)}, where)
                      : link_transfer(plain(what.front()), where));
  } else {
    // Either all of the messages are posted or none.
    const label user(sending ? "send" : "receive", where);
    runtime_->check_handles(what, user);
    for (const use& each : what) runtime_->plans().check({&each, 1}, user);
    std::vector<task> parts;
    parts.reserve(what.size());
    const std::lock_guard held(submission_lock());
    for (const use& each : what) parts.push_back(runtime_->launch(link_transfer(plain(each), where)));
    posted = runtime_->join(parts, where, std::move(done.function));
  }
  poll_if_funneled();
  return posted;
}

void cluster_state::address(transfer& details, data& about, exchange with) {
  membership& shared = membership_of(about);
  details.route = {shared.id, home_->ranks->translate(*shared.home->ranks, with.peer),
                   shared.home->ranks->space(shared.kind)};
  if (shared.tile && !std::exchange(shared.is_listed, true)) shared.home->copied_tiles.insert(&about);
  details.sending = with.sending;
  if (shared.kind == space_kind::tagged) {
    details.named_by_tag = shared.tag_holder;
  } else {
    details.number = shared.counts.next(with);
  }
}

void cluster_state::remember_transfer(membership& shared, linked_node linked) const {
  if (threading_ == thread_support::multiple) return;
  if (shared.transfers.size() == shared.transfers.capacity()) {
    std::erase_if(shared.transfers, is_done);
    shared.transfers.reserve(2 * shared.transfers.size());
  }
  shared.transfers.push_back(ref_to(linked.self));
}

linked_node cluster_state::link_inferred(data& about, exchange with, transfer details,
                                         std::source_location where) {
  address(details, about, with);
  const linked_node linked = link_transfer(std::move(details), where);
  remember_transfer(membership_of(about), linked);
  return linked;
}

void cluster_state::post_inferred(data& about, exchange with, transfer details, std::source_location where) {
  runtime_->launch(link_inferred(about, with, std::move(details), where));
}

data& cluster_state::make_token(const label& name) {
  static constexpr std::size_t empty[] = {0};
  return *runtime_->create_private({name, 1, empty, true}).release();
}

task cluster_state::post_edge(exchange with, std::span<const task> after, std::source_location where) {
  data& token = make_token(label("an edge", where));
  transfer details{.target = &token,
                   .route = {0, with.peer, home_->ranks->space(space_kind::edge)},
                   .sending = with.sending,
                   .number = edges_.next(with)};
  const task posted = runtime_->launch(link_transfer(std::move(details), where, after));
  runtime_->launch(runtime_->link_release(token));
  return posted;
}

}  // namespace sidus::detail
