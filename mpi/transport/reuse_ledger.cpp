#include "transport/reuse_ledger.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

namespace sidus::detail {
namespace {

/// The notice is the first that reaches as far as the read.
copy_state meaning_for(const reuse& read, const reuse_notice& notice) {
  // The peer took this read for a transfer: a reader then waits for a value, and an owner has sent one.
  if (notice.first > read.number) return read.by_owner ? copy_state::evicted : copy_state::unknown;
  const bool is_same_copy = notice.last - notice.reuses == read.number - read.reuses;
  return read.by_owner || is_same_copy ? notice.state : copy_state::stale;
}

}  // namespace

void reuse_ledger::tell(const channel& route, const reuse& read) {
  std::vector<reuse_notice>& unsent = notices_[route.peer];
  const auto [latest, is_first] = latest_.try_emplace(route);
  if (!is_first) {
    reuse_notice& before = unsent[latest->second];
    if (before.state == read.told && before.last + 1 == read.number && before.reuses + 1 == read.reuses) {
      before.last = read.number;
      before.reuses = read.reuses;
      return;
    }
  }
  latest->second = unsent.size();
  unsent.push_back({read.told, route.space, route.tag, read.number, read.number, read.reuses});
  has_notices_.store(true, std::memory_order_relaxed);
}

std::shared_ptr<reuse> reuse_ledger::declare(const channel& route, reuse& read) {
  const std::lock_guard held(lock_);
  if (read.told != copy_state::unknown) tell(route, read);
  if (!read.expects_notice) return nullptr;
  backlogs& all = side(read.by_owner);
  const auto entry = all.try_emplace(route).first;
  auto& [early, listed] = entry->second;
  while (!early.empty() && early.front().last < read.number) early.pop_front();
  if (early.empty()) return listed.emplace_back(std::make_shared<reuse>(read));
  read.heard = meaning_for(read, early.front());
  if (early.front().last == read.number) early.pop_front();
  if (early.empty()) all.erase(entry);
  return nullptr;
}

std::vector<std::shared_ptr<reuse>> reuse_ledger::hear(int peer, const reuse_notice& notice) {
  const std::lock_guard held(lock_);
  backlogs& all = side(notice.state != copy_state::current);
  const auto entry = all.try_emplace({notice.tag, peer, notice.space}).first;
  auto& [early, listed] = entry->second;
  std::vector<std::shared_ptr<reuse>> covered;
  for (; !listed.empty() && listed.front()->number <= notice.last; listed.pop_front()) {
    listed.front()->heard = meaning_for(*listed.front(), notice);
    covered.push_back(std::move(listed.front()));
  }
  if (!listed.empty()) return covered;
  if (!covered.empty() && covered.back()->number == notice.last) {
    all.erase(entry);
  } else if (!early.empty() && early.back().state == notice.state && early.back().last + 1 == notice.first &&
             early.back().last - early.back().reuses == notice.last - notice.reuses) {
    early.back().last = notice.last;
    early.back().reuses = notice.reuses;
  } else {
    early.push_back(notice);
  }
  return covered;
}

std::map<int, std::vector<reuse_notice>> reuse_ledger::take_notices() {
  const std::lock_guard held(lock_);
  has_notices_.store(false, std::memory_order_relaxed);
  latest_ = {};
  return std::exchange(notices_, {});
}

std::vector<transfer*> reuse_ledger::waiting_sends() const {
  const std::lock_guard held(lock_);
  std::vector<transfer*> found;
  for (const auto& [route, each] : as_owner_) {
    for (const std::shared_ptr<reuse>& read : each.listed) {
      if (read->waiting != nullptr) found.push_back(read->waiting);
    }
  }
  return found;
}

void reuse_ledger::withdraw(const channel& route, const std::shared_ptr<reuse>& read) {
  const std::lock_guard held(lock_);
  const auto entry = as_reader_.find(route);
  if (entry == as_reader_.end()) return;
  auto& [early, listed] = entry->second;
  if (const auto found = std::ranges::find(listed, read); found != listed.end()) listed.erase(found);
  if (early.empty() && listed.empty()) as_reader_.erase(entry);
}

void reuse_ledger::forget(const channel& route, bool by_owner) {
  const std::lock_guard held(lock_);
  side(by_owner).erase(route);
}

}  // namespace sidus::detail
