// Numbers the inferred messages of handles that are named by a tag, and forgets those that have ended.
//
// A tag may be given to one handle after another, and ranks need not end them at the same point. So the count
// of a channel outlives its handle, and both ends must drop it together. Now and then the sender proposes a
// list of idle channels whose handles have ended. The receiver drops those that are idle there too, with the
// same count, and says which. If the program uses one of them meanwhile, its sends wait for that answer.

#include <algorithm>
#include <iterator>
#include <mutex>

#include "base/diagnostics.hpp"
#include "transport/records.hpp"
#include "transport/transport.hpp"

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

bool transport::number_by_tag(note noted) {
  transfer& about = *noted.about;
  const auto [entry, is_new] = (about.sending ? tagged_sends_ : tagged_receives_).try_emplace(about.route);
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
    tag_sweep& sweep = tag_sweeps_[about.route.peer];
    sweep.channels.push_back(about.route);
    if (sweep.channels.size() > channels_always_kept) sweep.looks += looks_for_a_channel;
    propose_to_forget(about.route.peer, sweep);
  }
  return true;
}

void transport::propose_to_forget(int peer, tag_sweep& sweep) {
  if (sweep.looks < looks_for_a_proposal || !sweep.proposed.empty() || winding_down_) return;
  std::vector<proposed_channel> list;
  // Once round is enough.
  sweep.looks = std::min(sweep.looks, sweep.channels.size());
  for (; sweep.looks != 0 && list.size() != channels_in_a_proposal; --sweep.looks) {
    const channel route = sweep.channels.front();
    sweep.channels.pop_front();
    tagged_channel& state = tagged_sends_.at(route);
    state.is_proposed = state.open == 0 && state.handle.expired();
    if (state.is_proposed) {
      sweep.proposed.push_back(route);
      list.push_back({route.space, route.tag, state.count});
    } else {
      sweep.channels.push_back(route);
    }
  }
  if (list.empty()) return;
  send_notices(true);  // They have the old numbers.
  add_list(peer, record::kind::forget, std::as_bytes(std::span(list)));
}

void transport::note_proposal(int peer, std::span<const std::byte> list) {
  const std::vector<proposed_channel> proposed = entries_of<proposed_channel>(list);
  if (proposed.size() > channels_in_a_proposal) throw error("it proposes to forget too many tags");
  if (winding_down_) return;
  send_notices(true);
  std::uint64_t forgotten = 0;
  for (std::size_t index = 0; index != proposed.size(); ++index) {
    const channel route{proposed[index].tag, peer, proposed[index].space};
    const auto found = tagged_receives_.find(route);
    if (found == tagged_receives_.end() || found->second.open != 0 ||
        found->second.count != proposed[index].count)
      continue;
    tagged_receives_.erase(found);
    reuses_.forget(route, false);
    forgotten |= std::uint64_t{1} << index;
  }
  (void)add_record(peer, {.what = record::kind::forgotten, .number = forgotten}, {}, {}, 0);
}

void transport::note_forgotten(int peer, std::uint64_t which) {
  tag_sweep& sweep = tag_sweeps_[peer];
  std::vector<note> parked;
  for (const channel& route : std::exchange(sweep.proposed, {})) {
    tagged_channel& state = tagged_sends_.at(route);
    state.is_proposed = false;
    std::ranges::copy(std::exchange(state.parked, {}), std::back_inserter(parked));
    if ((std::exchange(which, which >> 1) & 1U) != 0) {
      tagged_sends_.erase(route);
      reuses_.forget(route, true);
    } else {
      sweep.channels.push_back(route);
    }
  }
  propose_to_forget(peer, sweep);
  if (parked.empty()) return;
  const std::lock_guard held(notes_lock_);
  notes_.insert(notes_.begin(), parked.begin(), parked.end());
  has_notes_.store(true, std::memory_order_relaxed);
}

}  // namespace sidus::detail
