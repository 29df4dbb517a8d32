#include "transport/credit.hpp"

#include <algorithm>
#include <utility>

namespace sidus::detail {
namespace {

constexpr std::size_t most_credit = std::size_t{2} << 20;
/// What all peers together may send before they have heard how much room there is.
constexpr std::size_t first_credit_of_all = std::size_t{4} << 20;
/// Where the budget allows, a peer starts with enough for two of the largest values, even if it is one of
/// very many or does not know the budget.
constexpr std::size_t least_first_credit = std::size_t{17} << 10;
/// One grant to each peer adds up to this fraction of the host's budget.
constexpr std::size_t credit_fraction = 16;

std::int64_t credit_cost(const record& header) {
  return static_cast<std::int64_t>(sizeof header + header.bytes);
}

}  // namespace

std::size_t credit_step(std::size_t budget, int ranks) {
  return std::clamp<std::size_t>(budget / credit_fraction / static_cast<std::size_t>(ranks), 1, most_credit);
}

credit_balances::credit_balances(outbox& records, int ranks, std::size_t budget, bool is_known)
    : records_(records), step_(credit_step(budget, ranks)) {
  const auto peers = static_cast<std::size_t>(ranks);
  const std::size_t share = is_known ? first_credit_of_all / peers : 0;
  const auto first = static_cast<std::int64_t>(std::min(step_, std::max(share, least_first_credit)));
  balances_.assign(peers, {.left = first, .ask_below = first / 2});
}

bool credit_balances::spend(int peer, record& header) {
  if (header.what == record::kind::offer) return true;
  balance& credit = balances_[static_cast<std::size_t>(peer)];
  const std::int64_t cost = credit_cost(header);
  // A failure's text cannot be offered, so it goes on debt.
  if (credit.left < cost && header.what == record::kind::value) {
    ask(peer, credit, cost);
    if (credit.is_refused) header.what = record::kind::offer;
    return credit.is_refused;
  }
  credit.left -= cost;
  if (credit.left < credit.ask_below) ask(peer, credit, 0);
  return true;
}

void credit_balances::ask(int peer, balance& credit, std::int64_t needed) {
  if (std::exchange(credit.has_asked, true) || records_.is_winding_down()) return;
  records_.add(peer, {.what = record::kind::credit_request, .number = static_cast<std::uint64_t>(needed)});
}

void credit_balances::note_grant(int peer, std::uint64_t bytes) {
  balance& credit = balances_[static_cast<std::size_t>(peer)];
  credit.is_refused = bytes == 0;
  if (credit.is_refused) return;
  const auto granted = static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, most_credit));
  credit = {.left = std::clamp<std::int64_t>(credit.left, 0, granted) + granted, .ask_below = granted};
}

void credit_balances::overdraw(int peer, const record& header) {
  note_grant(peer, std::max<std::uint64_t>(step_, credit_cost(header)));
}

bool credit_grants::try_to_grant(int peer, std::size_t needed) {
  const std::size_t step = credit_step(memory_.budget().aim, ranks_);
  const std::size_t bytes = std::max(step, needed);
  // The peer still has up to as much again.
  if (!staging_.has_room_for_credit(promised_bytes_ + 2 * bytes)) return false;
  if (bytes > step) promised_bytes_ += promised_[peer] = bytes;
  records_.add(peer, {.what = record::kind::credit, .number = bytes});
  return true;
}

void credit_grants::note_request(int peer, std::uint64_t needed) {
  if (records_.is_winding_down()) return;
  if (const auto spent = promised_.extract(peer)) promised_bytes_ -= spent.mapped();
  refused_.erase(peer);
  if (try_to_grant(peer, std::min<std::uint64_t>(needed, most_credit))) return;
  refused_.insert(peer);
  records_.add(peer, {.what = record::kind::credit});
}

void credit_grants::renew_refused() {
  while (!refused_.empty() && !records_.is_winding_down() && try_to_grant(*refused_.begin(), 0))
    refused_.erase(refused_.begin());
}

}  // namespace sidus::detail
