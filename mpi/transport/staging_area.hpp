#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "sched/patience.hpp"
#include "transport/messages.hpp"

namespace sidus::detail {

/// Decides how much of the host's memory goes to messages that have come before their receives are ready.
class staging_area {
 public:
  explicit staging_area(engine& runtime) : runtime_(runtime) {}

  /// Gives the message staging, whether or not there is room.
  void allocate(message& kept, std::size_t bytes);
  void keep_copy(message& kept, std::span<const std::byte> bytes);

  /// Whether peers may be allowed to send so many bytes of small values.
  [[nodiscard]] bool has_room_for_credit(std::size_t bytes) const;
  /// Keeps room for an offer that this rank undertakes to relay, until `end_reservation`. Returns false if
  /// there is none, unless it `insists`.
  [[nodiscard]] bool reserve_for_relay(const message& offered, bool insists);
  void end_reservation(const message& offered) { reserved_bytes_ -= offered.bytes; }
  /// Whether an offer may be staged now. If there has long been no room and nothing has run, it makes more
  /// for the next call; sooner if the offer `may_be_in_deadlock`.
  [[nodiscard]] bool admits(const message& offered,
                            const std::function<bool(const message&)>& may_be_in_deadlock);

  /// No offer is waiting.
  void relax();
  /// Everything is admitted from now on.
  void give_way();

 private:
  /// With no `usual_bytes`, there is only the room that breaks a deadlock.
  [[nodiscard]] bool has_room(std::size_t bytes, std::size_t usual_bytes) const;
  [[nodiscard]] bool may_crowd_tasks(const message& offered) const;

  engine& runtime_;
  std::size_t staged_bytes_ = 0;
  std::size_t reserved_bytes_ = 0;
  /// What may be staged beyond the budget, and the wait for that to grow.
  std::size_t leeway_ = 0;
  std::optional<patience> cramped_;
  /// How often in a row that has run out, and how many nodes had finished by then.
  int cramped_rounds_ = 0;
  std::uint64_t finished_when_cramped_ = 0;
};

}  // namespace sidus::detail
