#include "transport/tagged_channels.hpp"

#include <algorithm>
#include <iterator>

namespace sidus::detail {
namespace {

/// A program that goes round this many tags for a peer causes no proposals.
constexpr std::size_t channels_always_kept = 256;
/// The answer has a bit for each.
constexpr std::size_t channels_in_a_proposal = 64;
/// Each new channel pays for a look at so many old ones, so the ended ones stay a fraction of the live ones.
constexpr std::size_t looks_for_a_channel = 4;
constexpr std::size_t looks_for_a_proposal = 2 * channels_in_a_proposal;

struct proposed_channel {
  std::uint64_t space;
  std::int64_t tag;
  std::uint64_t count;
};

}  // namespace

bool tagged_channels::admit(transfer_note noted) {
  transfer& about = *noted.about;
  const auto [entry, is_new] = side_of(about).try_emplace(about.route);
  tagged_channel& state = entry->second;
  if (state.is_proposed) {
    state.parked.push_back(noted);
    return false;
  }
  if (noted.ready) return true;
  about.number = state.count++;
  ++state.open;
  state.handle = about.named_by_tag;
  if (about.reuses) {
    std::shared_ptr<reuse>& read = about.reuses->read;
    read->number = about.number;
    if (std::shared_ptr<reuse> listed = reuses_.declare(about.route, *read)) read = std::move(listed);
  }
  if (is_new && about.sending) {
    tag_sweep& sweep = sweeps_[about.route.peer];
    sweep.channels.push_back(about.route);
    if (sweep.channels.size() > channels_always_kept) sweep.looks += looks_for_a_channel;
    propose_to_forget(about.route.peer, sweep);
  }
  return true;
}

void tagged_channels::propose_to_forget(int peer, tag_sweep& sweep) {
  if (sweep.looks < looks_for_a_proposal || !sweep.proposed.empty() || records_.is_winding_down()) return;
  std::vector<proposed_channel> list;
  // Once round is enough.
  sweep.looks = std::min(sweep.looks, sweep.channels.size());
  for (; sweep.looks != 0 && list.size() != channels_in_a_proposal; --sweep.looks) {
    const channel route = sweep.channels.front();
    sweep.channels.pop_front();
    tagged_channel& state = sends_.at(route);
    state.is_proposed = state.open == 0 && state.handle.expired();
    if (state.is_proposed) {
      sweep.proposed.push_back(route);
      list.push_back({route.space, route.tag, state.count});
    } else {
      sweep.channels.push_back(route);
    }
  }
  if (list.empty()) return;
  notices_.send(true);  // They have the old numbers.
  records_.add(peer, {.what = record::kind::forget}, std::as_bytes(std::span(list)));
}

void tagged_channels::note_proposal(int peer, std::span<const std::byte> list) {
  const std::vector<proposed_channel> proposed = entries_of<proposed_channel>(list);
  if (proposed.size() > channels_in_a_proposal) throw error("it proposes to forget too many tags");
  if (records_.is_winding_down()) return;
  notices_.send(true);
  std::uint64_t forgotten = 0;
  for (std::size_t index = 0; index != proposed.size(); ++index) {
    const channel route{proposed[index].tag, peer, proposed[index].space};
    const auto found = receives_.find(route);
    if (found == receives_.end() || found->second.open != 0 || found->second.count != proposed[index].count)
      continue;
    receives_.erase(found);
    reuses_.forget(route, false);
    forgotten |= std::uint64_t{1} << index;
  }
  records_.add(peer, {.what = record::kind::forgotten, .number = forgotten});
}

std::vector<transfer_note> tagged_channels::note_forgotten(int peer, std::uint64_t which) {
  tag_sweep& sweep = sweeps_[peer];
  std::vector<transfer_note> parked;
  for (const channel& route : std::exchange(sweep.proposed, {})) {
    tagged_channel& state = sends_.at(route);
    state.is_proposed = false;
    std::ranges::copy(std::exchange(state.parked, {}), std::back_inserter(parked));
    if ((std::exchange(which, which >> 1) & 1U) != 0) {
      sends_.erase(route);
      reuses_.forget(route, true);
    } else {
      sweep.channels.push_back(route);
    }
  }
  propose_to_forget(peer, sweep);
  return parked;
}

void tagged_channels::list_held(std::vector<const transfer*>& sends) const {
  for (const auto& [route, state] : sends_) {
    for (const transfer_note& parked : state.parked) {
      if (parked.ready) sends.push_back(parked.about);
    }
  }
}

}  // namespace sidus::detail
