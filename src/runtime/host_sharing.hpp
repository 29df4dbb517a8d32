#pragma once

// What the ranks of a cluster tell each other as it starts, so that they share their hosts and the model
// store well whatever launched them.

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

class engine;

/// Trivially copyable. Its fields are hashes, which are equal for equal things on every rank.
struct rank_card {
  std::uint64_t host = 0;
  /// The CPU mask that the rank inherited.
  std::uint32_t mask = 0;
  /// The products of its CPU and devices.
  std::uint32_t hardware = 0;
  /// The identities of its first devices; 0 for one that has none.
  std::array<std::uint32_t, 8> devices{};
};

[[nodiscard]] SIDUS_INTERNAL rank_card describe_rank(engine& runtime);

/// Given the cards of all the cluster's ranks, corrects what the launcher said. If more ranks share this
/// one's cores, memory or devices than it knew, its threads move to its part of the cores and its default
/// budgets shrink. The budget of a device that fewer share grows. It waits for nothing, and any thread may
/// call it.
SIDUS_INTERNAL void share_host(engine& runtime, std::span<const rank_card> cards, int rank);

/// Whether rank 0 of a cluster of this size must broadcast `models_for_cluster` after `share_host`, for the
/// others to pass to `receive_models`.
[[nodiscard]] SIDUS_INTERNAL bool shares_models(std::span<const rank_card> cards);
[[nodiscard]] SIDUS_INTERNAL std::string models_for_cluster(engine& runtime);
SIDUS_INTERNAL void receive_models(engine& runtime, const std::string& text);

}  // namespace sidus::detail
