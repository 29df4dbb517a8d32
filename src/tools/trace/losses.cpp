// Gives every moment of every idle worker one cause.
//
// A pool is a rank's CPU workers, or one device. Its idle workers are matched, one for one and in this order,
// with its own ready tasks, with messages on their way to its rank, and with ready tasks that wait in other
// pools. Any that are left take the cause of whatever was holding up the end of the run at that moment.
// Last, the critical path gets the idleness that no schedule could have avoided.

#include <algorithm>
#include <numeric>

#include "tools/trace/holdups.hpp"

namespace sidus::detail::traces {
namespace {

constexpr std::size_t slice_count = 400;

enum class pool_count : std::uint8_t {
  running,
  ready,
  ready_for_cpus,
  ready_for_devices,
  copies,
  evictions,
  messages
};
constexpr std::size_t pool_counts = 7;

struct count_change {
  instant at;
  item pool;
  pool_count count;
  std::int8_t by;
};

/// How the workers of one kind are spent.
struct worker_spending {
  std::array<std::int64_t, time_uses> by_use{};
  std::int64_t unexplained = 0;
  /// Ready tasks that they could run, but that wait in a pool with no worker free.
  std::int64_t work_elsewhere = 0;
};
using spending_by_kind = std::array<worker_spending, 2>;

struct worker_pool {
  bool is_device = false;
  std::int64_t workers = 0;
  std::array<std::int64_t, pool_counts> counts{};

  [[nodiscard]] std::int64_t operator[](pool_count count) const {
    return counts[static_cast<std::size_t>(count)];
  }

  /// Why a ready task has not started, though a worker is free.
  [[nodiscard]] time_use cause_of_delay() const {
    if ((*this)[pool_count::evictions] > 0) return time_use::eviction;
    return (*this)[pool_count::copies] > 0 ? time_use::transfers : time_use::scheduling;
  }

  void add_to(spending_by_kind& all, std::int64_t sign) const {
    worker_spending& mine = all[is_device ? 1 : 0];
    std::int64_t left = workers;
    const auto spend = [&](time_use use, pool_count most) {
      const std::int64_t taken = std::min(left, (*this)[most]);
      mine.by_use[static_cast<std::size_t>(use)] += sign * taken;
      left -= taken;
      return taken;
    };
    spend(time_use::tasks, pool_count::running);
    const std::int64_t served = spend(cause_of_delay(), pool_count::ready);
    spend(time_use::transfers, pool_count::messages);
    mine.unexplained += sign * left;
    all[0].work_elsewhere += sign * std::max<std::int64_t>((*this)[pool_count::ready_for_cpus] - served, 0);
    all[1].work_elsewhere +=
        sign * std::max<std::int64_t>((*this)[pool_count::ready_for_devices] - served, 0);
  }
};

/// No schedule is shorter than the critical path, so the workers must idle for as much of it as their tasks
/// do not fill. This gives the critical path as much of the other losses in `movable` as it lacks of that.
void blame_critical_path(time_account& account, double path_share, const std::vector<time_by_use>& movable) {
  constexpr auto path = static_cast<std::size_t>(time_use::critical_path);
  const double lacking = path_share - account.share(time_use::tasks) - account.shares[path];
  double available = 0;
  for (const time_by_use& slice : movable)
    available += std::accumulate(slice.begin() + path + 1, slice.end(), 0.0) / slice_count;
  if (lacking <= 0 || available <= 0) return;
  for (std::size_t slice = 0; slice != slice_count; ++slice) {
    for (std::size_t use = path + 1; use != time_uses; ++use) {
      const double moved = movable[slice][use] * std::min(lacking / available, 1.0);
      account.slices[slice][use] -= moved;
      account.slices[slice][path] += moved;
      account.shares[use] = std::max(account.shares[use] - moved / slice_count, 0.0);
      account.shares[path] += moved / slice_count;
    }
  }
}

class time_sweep {
 public:
  explicit time_sweep(const traced_run& run) : run_(run), pools_of_(run.ranks.size()) {
    for (item rank = 0; rank != run.ranks.size(); ++rank) {
      pools_[pool(rank, 0)].workers = run.ranks[rank].about.cpu_workers;
      for (const auto& [memory, about] : run.ranks[rank].about.memories) {
        if (memory != trace_format::disk) pool(rank, memory);
      }
    }
    add_tasks();
    add_transfers();
    std::ranges::sort(changes_, {}, &count_change::at);
  }

  std::vector<time_account> accounts(double critical_time) && {
    for (const worker_pool& each : pools_) {
      each.add_to(spending_, 1);
      accounts_[each.is_device ? 1 : 0].workers += static_cast<std::uint64_t>(each.workers);
    }
    for (time_account& account : accounts_) account.slices.resize(slice_count);
    for (auto& slices : behind_a_task_) slices.resize(slice_count);
    accounts_[1].of_devices = true;

    const std::vector<holdup> holdups = trace_holdups(run_);
    auto change = changes_.begin();
    for (auto current = holdups.begin(); current != holdups.end(); ++current) {
      const instant until = std::next(current) != holdups.end() ? std::next(current)->from : run_.length;
      const item queued_in = current->queued != no_item ? pool_of(run_.nodes[current->queued]) : no_item;
      for (; change != changes_.end() && change->at < until; ++change) {
        spend_until(change->at, cause_of(*current, queued_in));
        worker_pool& changed = pools_[change->pool];
        changed.add_to(spending_, -1);
        changed.counts[static_cast<std::size_t>(change->count)] += change->by;
        changed.add_to(spending_, 1);
      }
      spend_until(until, cause_of(*current, queued_in));
    }

    std::vector<time_account> used;
    for (std::size_t kind = 0; kind != 2; ++kind) {
      time_account& account = accounts_[kind];
      if (account.share(time_use::tasks) <= 0) continue;
      const double path_share = critical_time / static_cast<double>(run_.length);
      blame_critical_path(account, path_share, behind_a_task_[kind]);
      blame_critical_path(account, path_share, std::vector(account.slices));
      used.push_back(std::move(account));
    }
    std::ranges::stable_sort(used, std::greater(),
                             [](const time_account& each) { return each.share(time_use::tasks); });
    return used;
  }

 private:
  item pool(item rank, std::uint8_t memory) {
    const auto [known, is_new] = pools_of_[rank].try_emplace(memory, static_cast<item>(pools_.size()));
    if (is_new) pools_.push_back({memory != 0, 1});
    return known->second;
  }
  item pool_of(const traced_node& node) {
    return pool(node.rank, node.track != no_item ? run_.tracks[node.track].memory : 0);
  }

  void count(item in, pool_count what, interval when) {
    if (when.length() <= 0) return;
    changes_.push_back({when.begin, in, what, 1});
    changes_.push_back({when.end, in, what, -1});
  }

  void add_tasks() {
    for (const traced_node& node : run_.nodes) {
      if (node.track == no_item) continue;
      const item in = pool_of(node);
      const interval queued{node.ready, node.begin};
      count(in, pool_count::running, node);
      count(in, pool_count::ready, queued);
      if (run_.site_of(node).runs_on_cpus) count(in, pool_count::ready_for_cpus, queued);
      if (run_.site_of(node).runs_on_devices) count(in, pool_count::ready_for_devices, queued);
    }
  }

  void add_transfers() {
    for (const traced_copy& copy : run_.copies) {
      const pool_count what = copy.for_eviction ? pool_count::evictions : pool_count::copies;
      if (copy.from == trace_format::disk || copy.to == trace_format::disk) {
        for (const auto& [memory, each] : pools_of_[copy.rank]) count(each, what, copy);
      } else {
        count(pool(copy.rank, copy.to == 0 && copy.for_eviction ? copy.from : copy.to), what, copy);
      }
    }
    for (const traced_message& message : run_.messages) {
      for (const auto& [memory, each] : pools_of_[message.to]) count(each, pool_count::messages, message);
    }
  }

  [[nodiscard]] time_use cause_of(const holdup& current, item queued_in) const {
    if (queued_in == no_item) return current.cause;
    const worker_pool& place = pools_[queued_in];
    const bool needs_worker = run_.nodes[current.queued].track != no_item;
    return needs_worker && place[pool_count::running] >= place.workers ? time_use::imbalance
                                                                       : place.cause_of_delay();
  }

  void spend_until(instant until, time_use otherwise) {
    if (until <= now_) return;
    const double slices_per_nanosecond = slice_count / static_cast<double>(run_.length);
    const double from = static_cast<double>(std::exchange(now_, until)) * slices_per_nanosecond;
    const double to = static_cast<double>(until) * slices_per_nanosecond;
    for (std::size_t kind = 0; kind != 2; ++kind) {
      time_account& account = accounts_[kind];
      if (account.workers == 0) continue;
      auto [by_use, unexplained, work_elsewhere] = spending_[kind];
      const std::int64_t could_help = std::min(unexplained, work_elsewhere);
      by_use[static_cast<std::size_t>(time_use::imbalance)] += could_help;
      by_use[static_cast<std::size_t>(otherwise)] += unexplained - could_help;
      for (auto slice = static_cast<std::size_t>(from);
           slice < slice_count && static_cast<double>(slice) < to; ++slice) {
        const double part =
            std::min(to, static_cast<double>(slice + 1)) - std::max(from, static_cast<double>(slice));
        for (std::size_t use = 0; use != time_uses; ++use) {
          const double share = part * static_cast<double>(by_use[use]) / static_cast<double>(account.workers);
          account.slices[slice][use] += share;
          if (otherwise == time_use::critical_path) behind_a_task_[kind][slice][use] += share;
          account.shares[use] += share / slice_count;
        }
      }
    }
  }

  const traced_run& run_;
  std::vector<worker_pool> pools_;
  /// For each rank, by memory.
  std::vector<std::map<std::uint8_t, item>> pools_of_;
  std::vector<count_change> changes_;
  spending_by_kind spending_;
  std::array<time_account, 2> accounts_;
  /// The part of each account's slices in which a running task held up the end of the run.
  std::array<std::vector<time_by_use>, 2> behind_a_task_;
  instant now_ = 0;
};

}  // namespace

std::vector<time_account> account_for_time(const traced_run& run, double critical_time) {
  return time_sweep(run).accounts(critical_time);
}

}  // namespace sidus::detail::traces
