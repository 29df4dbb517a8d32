#include "machine/core_budget.hpp"

#include <algorithm>
#include <cstddef>
#include <set>

namespace sidus::detail {
namespace {

struct core_share {
  int count = 1;
  /// Empty when we cannot tell which cores the other ranks leave to this one.
  std::vector<cpu_list> cores;
  bool oversubscribed = false;
  int ranks_in_mask = 1;
};

core_share share_of(const machine_view& machine) {
  const int visible = static_cast<int>(machine.cores.size());
  const auto [rank, ranks, unbound, known] = machine.share;
  // A launcher that binds gives the ranks equal parts of its own mask, so the size of ours tells how many
  // ranks are in it.
  const int masks = unbound ? 1 : std::max(1, machine.launcher_cores.value_or(machine.host_cores) / visible);
  const std::optional<rank_among> in_mask = known        ? known
                                            : masks == 1 ? std::optional(rank_among{rank, ranks})
                                                         : std::nullopt;
  const int sharers = in_mask ? in_mask->ranks : (ranks + masks - 1) / masks;

  core_share share;
  if (sharers == 1) {
    share = {visible, machine.cores};
  } else if (sharers > visible) {
    share.oversubscribed = true;
  } else if (in_mask) {
    share.cores = part_of_cores(machine.cores, *in_mask);
    share.count = static_cast<int>(share.cores.size());
  } else {
    share.count = visible / sharers;
  }
  if (machine.quota && *machine.quota / ranks < share.count) {
    // Other containers use the same cores, and the kernel knows better than we do which are free.
    share = {std::max(1, *machine.quota / ranks), {}, share.oversubscribed || *machine.quota < ranks};
  }
  share.ranks_in_mask = sharers;
  return share;
}

/// Puts the starting thread's core last, so that it is the last to be taken from that thread.
void keep_for_last(std::vector<cpu_list>& cores, unsigned cpu) {
  const auto mine =
      std::ranges::find_if(cores, [&](const cpu_list& core) { return std::ranges::count(core, cpu); });
  if (mine != cores.end()) std::rotate(cores.begin(), mine + 1, cores.end());
}

/// One place for each hardware thread: the first of every core, then the second, and so on.
std::vector<cpu_list> hardware_threads(const std::vector<cpu_list>& cores) {
  std::vector<cpu_list> places;
  for (std::size_t sibling = 0, before = 1; places.size() != before; ++sibling) {
    before = places.size();
    for (const cpu_list& core : cores) {
      if (sibling < core.size()) places.push_back({core[sibling]});
    }
  }
  return places;
}

bool is_among(unsigned cpu, const cpu_list& cpus) { return std::ranges::find(cpus, cpu) != cpus.end(); }

/// Devices take the first cores, so this moves a core that is near each to its position. The last core stays.
void bring_near_cores_first(std::vector<cpu_list>& cores, const std::vector<cpu_list>& near) {
  if (cores.size() <= near.size()) return;
  std::vector<cpu_list> chosen(near.size());
  for (std::size_t device = 0; device != near.size(); ++device) {
    const auto found = std::find_if(cores.begin(), cores.end() - 1, [&](const cpu_list& core) {
      return is_among(core.front(), near[device]);
    });
    if (found == cores.end() - 1) continue;
    chosen[device] = std::move(*found);
    cores.erase(found);
  }
  for (std::size_t device = 0; device != near.size(); ++device) {
    if (!chosen[device].empty())
      cores.insert(cores.begin() + static_cast<std::ptrdiff_t>(device), chosen[device]);
  }
}

/// Leaves the mask alone if none of it is near.
void keep_near(cpu_list& mask, const cpu_list& near) {
  const auto is_far = [&](unsigned cpu) { return !is_among(cpu, near); };
  if (!std::ranges::all_of(mask, is_far)) std::erase_if(mask, is_far);
}

int numa_node_of(const machine_view& machine, const cpu_list& cpus) {
  int common = unknown_node;
  for (const unsigned cpu : cpus) {
    const auto found = machine.numa_nodes.find(cpu);
    if (found == machine.numa_nodes.end() || (common != unknown_node && common != found->second)) {
      return unknown_node;
    }
    common = found->second;
  }
  return common;
}

/// Binds each worker to an equal run of the cores, of which there are more than workers. The starting
/// thread's core is the last of them.
void widen_workers(const machine_view& machine, std::vector<cpu_list> cores,
                   std::vector<thread_plan>& workers) {
  // The last run is the longest. Where some have a single core, the starting thread's must not be among them.
  // Otherwise the topology's order keeps runs inside NUMA nodes.
  if (cores.size() >= 2 * workers.size()) {
    std::ranges::sort(cores, {}, [&](const cpu_list& core) {
      return std::ranges::find_if(machine.cores,
                                  [&](const cpu_list& each) { return is_among(core.front(), each); });
    });
  }
  std::set<int> nodes;
  for (const cpu_list& core : cores) nodes.insert(numa_node_of(machine, core));
  for (int index = 0; thread_plan & worker : workers) {
    std::vector<cpu_list> run = part_of_cores(cores, {index++, static_cast<int>(workers.size())});
    if (workers.size() >= nodes.size()) {
      const int home = numa_node_of(machine, run[(run.size() - 1) / 2]);
      std::erase_if(run, [&](const cpu_list& core) { return numa_node_of(machine, core) != home; });
    }
    worker.cpus = cpus_of_cores(run);
    worker.spare_cpus = worker.cpus.size() - run.front().size();
    worker.numa_node = numa_node_of(machine, worker.cpus);
  }
}

}  // namespace

std::vector<cpu_list> part_of_cores(const std::vector<cpu_list>& cores, rank_among whose) {
  const auto count = static_cast<std::ptrdiff_t>(cores.size());
  return {cores.begin() + count * whose.rank / whose.ranks,
          cores.begin() + count * (whose.rank + 1) / whose.ranks};
}

cpu_list cpus_of_cores(const std::vector<cpu_list>& cores) {
  cpu_list cpus;
  for (const cpu_list& core : cores) cpus.insert(cpus.end(), core.begin(), core.end());
  return cpus;
}

core_plan plan_cores(const machine_view& machine, int devices, std::optional<int> workers, bool bind,
                     const std::vector<cpu_list>& near) {
  core_share share = share_of(machine);
  const int threads = devices + workers.value_or(std::max(1, share.count - devices));
  const bool has_cores_to_spare = threads < share.count;
  keep_for_last(share.cores, machine.current_cpu);
  if (threads > share.count && !share.cores.empty()) {
    share.cores = hardware_threads(share.cores);
    share.count = static_cast<int>(share.cores.size());
  }
  const bool crowded = share.oversubscribed || threads > share.count;
  bring_near_cores_first(share.cores, near);

  core_plan plan;
  plan.mask = machine.cores;
  plan.ranks_in_mask = share.ranks_in_mask;
  plan.own_cpus = cpus_of_cores(share.cores);
  plan.own_cores = share.count;
  plan.may_rebind = bind;
  plan.spare_core = !share.oversubscribed && threads < share.count;
  for (int index = 0; index < threads; ++index) {
    thread_plan thread;
    thread.defers = index >= share.count - 1;
    thread.shares_core = crowded || thread.defers;
    thread.shares_only_with_submitter = !crowded && thread.defers;
    if (bind && !crowded && !share.cores.empty()) {
      thread.cpus = share.cores[static_cast<std::size_t>(index)];
    } else if (bind) {
      thread.cpus = plan.own_cpus;
      if (static_cast<std::size_t>(index) < near.size())
        keep_near(thread.cpus, near[static_cast<std::size_t>(index)]);
    }
    thread.numa_node = numa_node_of(machine, thread.cpus);
    (index < devices ? plan.devices : plan.workers).push_back(std::move(thread));
  }
  if (bind && has_cores_to_spare && !share.cores.empty() && !plan.workers.empty())
    widen_workers(machine, {share.cores.begin() + devices, share.cores.end()}, plan.workers);
  plan.lent = {.count = share.oversubscribed ? 0 : share.count - devices - 1,
               .borrowers = std::max(devices, 1)};
  const std::size_t taken = share.count > devices ? static_cast<std::size_t>(devices) : 0;
  for (std::size_t index = taken; bind && index < share.cores.size(); ++index)
    plan.lent.cpus.insert(plan.lent.cpus.end(), share.cores[index].begin(), share.cores[index].end());
  return plan;
}

}  // namespace sidus::detail
