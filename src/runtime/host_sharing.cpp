#include "runtime/host_sharing.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "machine/binding.hpp"
#include "machine/topology.hpp"
#include "placement/products.hpp"
#include "runtime/budgets.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// FNV-1a, which is the same in every process.
std::uint64_t hash_of_text(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

std::uint32_t short_hash_of(std::string_view text) {
  return static_cast<std::uint32_t>(hash_of_text(text) >> 32);
}

/// Hosts may have one name, and containers one kernel.
std::string identity_of_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot + name.data();
}

device_worker& nth_device(engine& runtime, std::size_t index) {
  return runtime.workers().device_at(static_cast<memory_id>(index + 1));
}

/// This rank among those on its host whose card `matches`.
template <class Condition>
rank_among among_ranks(std::span<const rank_card> cards, int rank, Condition matches) {
  const std::uint64_t host = cards[static_cast<std::size_t>(rank)].host;
  const auto counts = [&](const rank_card& each) { return each.host == host && matches(each); };
  return {static_cast<int>(std::count_if(cards.begin(), cards.begin() + rank, counts)),
          static_cast<int>(std::ranges::count_if(cards, counts))};
}

void share_cores(const core_plan& plan, rank_among in_mask) {
  if (in_mask.ranks <= plan.ranks_in_mask) return;
  const int cores = static_cast<int>(plan.mask.size()) / in_mask.ranks;
  core_claim::limit_all(cores);
  if (plan.may_rebind)
    confine_runtime_threads(cpus_of_cores(cores != 0 ? part_of_cores(plan.mask, in_mask) : plan.mask));
}

}  // namespace

rank_card describe_rank(engine& runtime) {
  std::string mask;
  for (const unsigned cpu : cpus_of_cores(runtime.plan().mask)) mask += std::to_string(cpu) + ',';
  rank_card card{hash_of_text(identity_of_host()), short_hash_of(mask)};
  std::string products = product_name({processor::cpu, "CPU"});
  for (std::size_t index = 0; index != runtime.workers().device_count(); ++index) {
    const device_info& about = nth_device(runtime, index).device().info;
    products += product_name(about);
    if (index < card.devices.size() && !about.identities.empty())
      card.devices[index] = short_hash_of(about.identities.front()) | 1;
  }
  card.hardware = short_hash_of(products);
  return card;
}

void share_host(engine& runtime, std::span<const rank_card> cards, int rank) {
  const rank_card& mine = cards[static_cast<std::size_t>(rank)];
  const rank_among on_host = among_ranks(cards, rank, [](const rank_card& /*any*/) { return true; });
  const rank_among in_mask =
      among_ranks(cards, rank, [&](const rank_card& each) { return each.mask == mine.mask; });
  correct_launcher({on_host.rank, on_host.ranks, false, in_mask}, {rank, static_cast<int>(cards.size())});
  share_cores(runtime.plan(), in_mask);

  // A cluster of only some of the host's ranks knows less than the launcher, or than an earlier cluster.
  const settings& wanted = runtime.configured();
  if (on_host.ranks == launcher_share().ranks) {
    if (!wanted.host_memory) runtime.host().set_aim(host_budget(wanted).aim);
    for (std::size_t index = 0; index != runtime.workers().device_count(); ++index) {
      device_worker& device = nth_device(runtime, index);
      const device_info& about = device.device().info;
      const std::uint32_t identity = index < mine.devices.size() ? mine.devices[index] : 0;
      const bool is_given = (wanted.*about_kind(about.kind).memory).has_value();
      if (is_given || (identity == 0 && !about.on_host)) continue;
      const rank_among users = among_ranks(cards, rank, [&](const rank_card& each) {
        return about.on_host || std::ranges::count(each.devices, identity) != 0;
      });
      device.set_aim(device_budget(wanted, about, index, users.ranks).aim);
    }
  }

  const bool is_first_of_its_kind = &*std::ranges::find(cards, mine.hardware, &rank_card::hardware) == &mine;
  if (is_first_of_its_kind && cards.size() >= static_cast<std::size_t>(launcher_job().ranks))
    runtime.scheduling().places().with_store([](model_store& store) { store.take_turn_to_write(); });
}

bool shares_models(std::span<const rank_card> cards) { return cards.size() > model_store::most_ranks; }

std::string models_for_cluster(engine& runtime) {
  return runtime.scheduling().places().with_store(
      [](model_store& store) { return store.text_for_other_ranks(); });
}

void receive_models(engine& runtime, const std::string& text) {
  runtime.scheduling().places().with_store([&](model_store& store) { store.receive(text); });
}

}  // namespace sidus::detail
