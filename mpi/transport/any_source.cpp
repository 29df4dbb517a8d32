// The transport's receives from any source.
//
// One waits in a queue for its tag until some peer's next message with that tag has come, and then becomes an
// ordinary receive from that peer. Later receives with the tag queue behind it, so that, as in MPI, a message
// goes to the earliest receive that fits.

#include "transport/transport.hpp"

namespace sidus::detail {

bool transport::queue_receive(transfer& receive) {
  const channel wanted = receive.route;
  const std::pair key(wanted.space, wanted.tag);
  if (wanted.peer != any_source && !queued_receives_.contains(key)) return false;
  queued_receives_[key].push_back(&receive);
  int source = wanted.peer;
  std::uint64_t earliest = ~std::uint64_t{0};
  for (int peer = 0; wanted.peer == any_source && peer != ranks_; ++peer) {
    const auto* next = matcher_.next_message({wanted.tag, peer, wanted.space});
    if (next == nullptr || (*next)->arrival > earliest) continue;
    earliest = (*next)->arrival;
    source = peer;
  }
  if (source != any_source) match_queued_receives({wanted.tag, source, wanted.space});
  return true;
}

void transport::match_queued_receives(channel from) {
  const auto found = queued_receives_.find({from.space, from.tag});
  if (found == queued_receives_.end()) return;
  std::deque<transfer*>& queue = found->second;
  const auto post = [&](const auto& place) {
    transfer& receive = **place;
    queue.erase(place);
    receive.route.peer = from.peer;
    post_receive(receive);
    if (receive.ready) note_receive(receive, true);
  };
  while (!queue.empty()) {
    const auto fitting = matcher_.next_message(from) == nullptr
                             ? queue.end()
                             : std::ranges::find_if(queue, [&](const transfer* each) {
                                 return each->route.peer == any_source || each->route.peer == from.peer;
                               });
    if (fitting != queue.end()) {
      post(fitting);
    } else if (queue.front()->route.peer != any_source) {
      from.peer = queue.front()->route.peer;
      post(queue.begin());
    } else {
      return;
    }
  }
  queued_receives_.erase(found);
}

}  // namespace sidus::detail
