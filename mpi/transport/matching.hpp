#pragma once

// Pairs messages with receives, at a constant cost each. Plain state machines, free of MPI and threads.
//
// The n-th send submitted on a channel meets the n-th receive, even if sends leave in another order because
// their data is ready in another. So a send is numbered when it is submitted. To keep no state for channels
// that are idle, numbers restart with each run: a run ends with the message that leaves no send of its
// channel waiting, and that message says so. Inferred messages may come by way of other ranks, and so in any
// order; both ends count those for each handle, and need no state here.

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "transport/block_pool.hpp"

namespace sidus::detail {

/// The peer of a receive that takes any rank's message.
inline constexpr int any_source = -1;

struct channel {
  std::int64_t tag = 0;
  int peer = 0;
  /// A multiple of 4 for the program's own tags: 0, unless it has several sets of them. Transfers that Sidus
  /// inserts have others.
  std::uint64_t space = 0;
  [[nodiscard]] bool inferred() const { return space % 4 != 0; }
  bool operator==(const channel&) const = default;
};

struct channel_hash {
  std::size_t operator()(const channel& key) const noexcept { return (*this)({key, 0}); }
  std::size_t operator()(const std::pair<channel, std::uint64_t>& key) const noexcept {
    const auto& [where, index] = key;
    const std::uint64_t peer = static_cast<std::uint64_t>(where.peer) + where.space;
    return static_cast<std::uint64_t>(where.tag) + peer * 0x9E3779B97F4A7C15U + index * 0xC2B2AE3D27D4EB4FU;
  }
};

class send_numbering {
 public:
  /// The send's number in its run.
  [[nodiscard]] std::uint64_t submit(const channel& to) {
    run& current = runs_[to];
    ++current.waiting;
    return current.submitted++;
  }
  /// Returns whether this message ends its run.
  [[nodiscard]] bool leave(const channel& to) {
    const auto current = runs_.find(to);
    if (--current->second.waiting != 0) return false;
    runs_.erase(current);
    return true;
  }
  [[nodiscard]] bool idle() const { return runs_.empty(); }

 private:
  struct run {
    std::uint64_t submitted = 0;
    std::uint64_t waiting = 0;
  };
  block_pool pool_;
  std::pmr::unordered_map<channel, run, channel_hash> runs_{&pool_};
};

/// `Receive` and `Message` are pointers, plain or smart.
template <class Receive, class Message>
class matcher {
 public:
  using position = std::pair<channel, std::uint64_t>;

  /// Returns the receive's message, or null and keeps the receive.
  [[nodiscard]] Message post(const channel& from, Receive receive) {
    const auto state = channels_.try_emplace(from).first;
    const position key{from, state->second.posted++};
    forget_if_idle(state);
    return post_at(key, std::move(receive));
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
  [[nodiscard]] Message post_at(const position& key, Receive receive) {
    if (!messages_.empty()) {
      if (auto early = messages_.extract(key)) return std::move(early.mapped());
    }
    receives_.emplace(key, std::move(receive));
    return nullptr;
  }

  /// Returns the message's receive, or null and keeps what `keep()` returns. The messages of one peer come in
  /// the order in which they left.
  template <class Keep>
  [[nodiscard]] Receive arrive(const channel& from, std::uint64_t number, bool ends_run, Keep keep) {
    const auto state = channels_.try_emplace(from).first;
    counts& count = state->second;
    const position key{from, count.run_start + number};
    ++count.arrived;
    if (ends_run) count.run_start = count.arrived;
    forget_if_idle(state);
    return arrive_at(key, keep);
  }
  template <class Keep>
  [[nodiscard]] Receive arrive_at(const position& key, Keep keep) {
    if (auto waiting = receives_.extract(key)) return std::move(waiting.mapped());
    messages_.emplace(key, keep());
    return nullptr;
  }

  /// The message that the channel's next receive would get, or null if it has not come.
  [[nodiscard]] const Message* next_message(const channel& from) const {
    const auto state = channels_.find(from);
    const auto early =
        state != channels_.end() ? messages_.find({from, state->second.posted}) : messages_.end();
    return early != messages_.end() ? &early->second : nullptr;
  }
  [[nodiscard]] const auto& unmatched_messages() const { return messages_; }
  [[nodiscard]] auto& unmatched_receives() { return receives_; }
  [[nodiscard]] const auto& unmatched_receives() const { return receives_; }
  [[nodiscard]] bool idle() const { return channels_.empty(); }

 private:
  struct counts {
    std::uint64_t posted = 0;
    std::uint64_t arrived = 0;
    std::uint64_t run_start = 0;
  };
  using channel_map = std::pmr::unordered_map<channel, counts, channel_hash>;

  void forget_if_idle(typename channel_map::iterator state) {
    const counts& count = state->second;
    if (count.posted == count.arrived && count.arrived == count.run_start) channels_.erase(state);
  }

  block_pool pool_;
  channel_map channels_{&pool_};
  std::pmr::unordered_map<position, Receive, channel_hash> receives_{&pool_};
  std::pmr::unordered_map<position, Message, channel_hash> messages_{&pool_};
};

}  // namespace sidus::detail
