#include "cluster/inferred_transfers.hpp"

#include <algorithm>

namespace sidus::detail {

std::uint64_t inferred_transfers::fingerprint(const transfer& message) const {
  const auto from = static_cast<std::uint64_t>(message.sending ? port_.rank() : message.route.peer);
  const auto to = static_cast<std::uint64_t>(message.sending ? message.route.peer : port_.rank());
  std::uint64_t mixed = message.route.space;
  for (const std::uint64_t part :
       {from << 32 | to, static_cast<std::uint64_t>(message.route.tag), message.number}) {
    mixed = (mixed ^ part) * 0x9E3779B97F4A7C15U;
    mixed ^= mixed >> 29;
  }
  return mixed | 1U;
}

void inferred_transfers::note_submitter() {
  const std::thread::id me = std::this_thread::get_id();
  if (!this_thread.inside_runtime && submitters_.size() < 2 && std::ranges::count(submitters_, me) == 0)
    submitters_.push_back(me);
}

void inferred_transfers::address(transfer& details, data& about, exchange with) {
  membership& shared = membership_of(about);
  details.route = {shared.id, home_.ranks->translate(*shared.home->ranks, with.peer),
                   shared.home->ranks->space(shared.kind)};
  if (shared.tile && !std::exchange(shared.is_listed, true)) shared.home->copied_tiles.insert(&about);
  details.sending = with.sending;
  if (shared.kind == space_kind::tagged) {
    details.named_by_tag = shared.tag_holder;
  } else {
    details.number = shared.counts.next(with);
  }
}

void inferred_transfers::remember(membership& shared, linked_node linked) const {
  if (port_.threading() == thread_support::multiple) return;
  if (shared.transfers.size() == shared.transfers.capacity()) {
    std::erase_if(shared.transfers, is_done);
    shared.transfers.reserve(2 * shared.transfers.size());
  }
  shared.transfers.push_back(ref_to(linked.self));
}

linked_node inferred_transfers::link(data& about, exchange with, transfer details,
                                     std::source_location where) {
  address(details, about, with);
  const linked_node linked = link_counted(std::move(details), where);
  remember(membership_of(about), linked);
  return linked;
}

void inferred_transfers::post(data& about, exchange with, transfer details, std::source_location where) {
  runtime_.flow().launch(link(about, with, std::move(details), where));
}

data& inferred_transfers::make_token(const label& name) {
  static constexpr std::size_t empty[] = {0};
  return *runtime_.factory().create({name, 1, empty, true}).release();
}

task inferred_transfers::post_edge(exchange with, std::span<const task> after, std::source_location where) {
  data& token = make_token(label("an edge", where));
  transfer details{.target = &token,
                   .route = {0, with.peer, home_.ranks->space(space_kind::edge)},
                   .sending = with.sending,
                   .number = edges_.next(with)};
  const task posted = runtime_.flow().launch(link_counted(std::move(details), where, after));
  runtime_.flow().launch(runtime_.factory().link_release(token));
  return posted;
}

linked_node inferred_transfers::link_counted(transfer details, std::source_location where,
                                             std::span<const task> after) {
  const std::uint64_t change = details.sending ? fingerprint(details) : -fingerprint(details);
  const linked_node linked = port_.link(std::move(details), where, after);
  imbalance_ += change;
  note_submitter();
  return linked;
}

}  // namespace sidus::detail
