#include "cluster/lane_routes.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

constexpr int mailbox_offer_tag = 0, mailbox_answer_tag = 1;

}  // namespace

std::size_t lane_routes::most_to_a_peer() const {
  int most = 0;
  for (const auto& [with, each] : routes_) most = std::max(most, with.second ? each.count : 0);
  return static_cast<std::size_t>(most);
}

void lane_routes::start_meeting(MPI_Comm ranks, bool may_share) {
  ranks_ = ranks;
  may_share_ = may_share;
  std::size_t sends = 0;
  for (auto& [with, each] : routes_) {
    each.offered.first = sends;
    sends += with.second ? static_cast<std::size_t>(each.count) : 0;
  }
  if (may_share && sends != 0) own_ = mailbox_segment::create(sends);
  for (auto& [with, each] : routes_) {
    const auto [peer, is_sending] = with;
    auto& [for_offer, for_answer] = each.requests;
    each.owes_answer = !is_sending;
    if (is_sending) {
      each.offered.segment = own_.describe();
      MPI_Irecv(&each.is_shared, 1, MPI_INT, peer, mailbox_answer_tag, ranks, &for_answer);
      MPI_Isend(&each.offered, sizeof(offer), MPI_BYTE, peer, mailbox_offer_tag, ranks, &for_offer);
    } else {
      MPI_Irecv(&each.offered, sizeof(offer), MPI_BYTE, peer, mailbox_offer_tag, ranks, &for_offer);
    }
  }
}

bool lane_routes::have_met() {
  bool have_all = true;
  for (auto& [with, each] : routes_) {
    int is_over = 0;
    MPI_Testall(2, each.requests.data(), &is_over, MPI_STATUSES_IGNORE);
    have_all = have_all && is_over != 0 && !each.owes_answer;
    if (is_over == 0 || !std::exchange(each.owes_answer, false)) continue;
    const auto& [segment, first] = each.offered;
    if (may_share_ && first + static_cast<std::uint64_t>(each.count) <= segment.count)
      each.theirs = mailbox_segment::attach(segment);
    each.is_shared = each.theirs.empty() ? 0 : 1;
    MPI_Isend(&each.is_shared, 1, MPI_INT, with.first, mailbox_answer_tag, ranks_, &each.requests.back());
  }
  return have_all;
}

mailbox* lane_routes::mailbox_of(exchange with, int number) const {
  const route& used = routes_.at({with.peer, with.sending});
  if (used.is_shared == 0) return nullptr;
  return &(with.sending ? own_ : used.theirs)[used.offered.first + static_cast<std::size_t>(number)];
}

}  // namespace sidus::detail
