#include "transport/reuse_notices.hpp"

#include <fmt/core.h>

namespace sidus::detail {
namespace {

constexpr std::chrono::microseconds notice_interval{10};

}  // namespace

void reuse_notices::send_gathered(bool at_once) {
  const clock::time_point now = clock::now();
  if (!at_once && now - sent_at_ < notice_interval) return;
  sent_at_ = now;
  for (const auto& [peer, notices] : ledger_.take_notices()) {
    if (!records_.is_winding_down()) records_.add_list<reuse_notice>(peer, record::kind::reuses, notices);
  }
}

std::vector<transfer*> reuse_notices::hear(int peer, std::span<const std::byte> list) {
  std::vector<transfer*> waiting;
  for (const reuse_notice& notice : entries_of<reuse_notice>(list)) {
    if (notice.state < copy_state::current || notice.state > copy_state::evicted)
      throw error(fmt::format("it gives a copy the state {}", static_cast<std::uint64_t>(notice.state)));
    for (const std::shared_ptr<reuse>& read : ledger_.hear(peer, notice)) {
      if (read->waiting != nullptr) waiting.push_back(std::exchange(read->waiting, nullptr));
    }
  }
  return waiting;
}

}  // namespace sidus::detail
