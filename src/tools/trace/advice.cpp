// The analysis in words.

#include <fmt/core.h>

#include <algorithm>

#include "tools/trace/analysis.hpp"
#include "trace/amounts.hpp"

namespace sidus::detail::traces {
namespace {

/// Below this mean length, in nanoseconds, the runtime's cost for a task begins to show.
constexpr double brief_task = 20'000;
constexpr std::size_t most_interrupted_named = 8;

bool has_brief_tasks(const analysis& found) {
  double spare = 0;
  for (const kernel_total& kernel : found.kernels)
    spare += kernel.time - static_cast<double>(kernel.tasks) * brief_task;
  return spare < 0;
}

std::string advise_longer_tasks(const traced_run& run, const analysis& found) {
  const kernel_total& chief = *std::ranges::max_element(found.kernels, {}, &kernel_total::tasks);
  return fmt::format("Give each task more work: \"{}\" typically takes only {}.", run.texts[chief.name],
                     readable_time(static_cast<double>(chief.median)));
}

std::string remedy_for_path(const traced_run& run, const analysis& found) {
  if (found.critical_time < 0.25 * static_cast<double>(run.length))
    return "Too few tasks are ready at a time. Cut the work into more tasks, and wait less often between "
           "batches.";
  const kernel_total& chief = *std::ranges::max_element(found.kernels, {}, &kernel_total::time_on_path);
  return fmt::format(
      "\"{}\" is {:.0f}% of the critical path. Split it into smaller tasks or speed it up, and use read, "
      "commute or reduce where a task needs no more.",
      run.texts[chief.name], 100 * chief.time_on_path / found.critical_time);
}

std::string note_on_handle(const analysis& found, std::uint64_t handle_traffic::*bytes) {
  const auto chief = std::ranges::max_element(found.traffic_by_handle, {}, bytes);
  if (chief == found.traffic_by_handle.end() || chief->name.empty()) return {};
  return fmt::format(" The handle that moved most is \"{}\", with {}.", chief->name,
                     readable_size((*chief).*bytes));
}

std::string remedy_for_transfers(const traced_run& run, const analysis& found) {
  if (!found.traffic.empty() && found.message_bytes >= found.copy_bytes / 4) {
    if (found.message_bytes / run.messages.size() < 8192) {
      return fmt::format(
          "The {} are small, so their latency counts. Send fewer, or give the ranks other tasks "
          "to run meanwhile.",
          count_of(run.messages.size(), "message"));
    }
    const traffic_total& heaviest = found.traffic.front();
    std::string advice = fmt::format(
        "Distribute the data so that less of it travels: {} went from {} to {} alone.",
        readable_size(heaviest.bytes), run.ranks[heaviest.from].name, run.ranks[heaviest.to].name);
    if (!found.traffic_by_task.empty()) {
      const task_traffic& chief = found.traffic_by_task.front();
      advice += fmt::format(" \"{}\" needed {} from other ranks.", run.texts[run.sites[chief.origin].name],
                            readable_size(chief.bytes));
    }
    return advice + note_on_handle(found, &handle_traffic::message_bytes);
  }
  return fmt::format("Keep values on the device between tasks, or prefetch them: {} were copied.{}",
                     readable_size(found.copy_bytes), note_on_handle(found, &handle_traffic::copy_bytes));
}

std::string remedy_for_eviction(const traced_run& run, const analysis& found) {
  const auto tightest = std::ranges::max_element(found.memories, {}, &memory_total::evictions);
  if (tightest == found.memories.end() || tightest->evictions == 0) return "Raise the memory budgets.";
  return fmt::format(
      "Raise the budget of {} on {} ({}, with {}), order the tasks to reuse their data, or call wont_use.",
      run.memory_name(tightest->rank, tightest->memory), run.ranks[tightest->rank].name,
      readable_size(tightest->budget), count_of(tightest->evictions, "eviction"));
}

std::string remedy_for_imbalance(const time_account& account, const traced_run& run, const analysis& found) {
  const auto [least, most] = std::ranges::minmax_element(found.ranks, {}, &rank_total::work);
  const auto name = [&](auto total) {
    return run.ranks[static_cast<std::size_t>(total - found.ranks.begin())].name;
  };
  if (most->work > 1.15 * least->work) {
    return fmt::format("Distribute the work more evenly: {} has {} of it, and {} has {}.", name(most),
                       readable_time(most->work), name(least), readable_time(least->work));
  }
  if (has_brief_tasks(found)) return advise_longer_tasks(run, found);
  if (found.ranks.size() > 1 && account.of_devices == found.accounts.front().of_devices)
    return "The ranks have as much work, but not at the same time. Use a finer cyclic distribution, and give "
           "priority to the tasks that other ranks wait for.";
  return "Give the tasks a body for each kind of processor, and pin fewer of them.";
}

std::string remedy_for_scheduling(const time_account& account, const traced_run& run, const analysis& found) {
  if (has_brief_tasks(found)) return advise_longer_tasks(run, found);
  const kernel_total& latest = *std::ranges::max_element(found.kernels, {}, [&](const kernel_total& each) {
    return each.on_device == account.of_devices ? each.delay : -1;
  });
  return fmt::format("\"{}\" starts {} later than it could, on average. {}", run.texts[latest.name],
                     readable_time(latest.delay / static_cast<double>(latest.tasks)),
                     account.of_devices ? "The thread that launches it falls behind: leave that thread a "
                                          "core, and do not wait for the device in a body."
                                        : "Pinned and commuting tasks wait like this. For others, run "
                                          "\"sidus info\" to see if workers share cores.");
}

std::string advice_for(time_use loss, const time_account& account, const traced_run& run,
                       const analysis& found) {
  switch (loss) {
    case time_use::critical_path: return remedy_for_path(run, found);
    case time_use::submission:
      if (has_brief_tasks(found))
        return advise_longer_tasks(run, found) + " Submit ahead, and wait less often.";
      return "Submit ahead: wait and acquire less often, and move the work between submissions into tasks.";
    case time_use::transfers: return remedy_for_transfers(run, found);
    case time_use::eviction: return remedy_for_eviction(run, found);
    case time_use::imbalance: return remedy_for_imbalance(account, run, found);
    default: return remedy_for_scheduling(account, run, found);
  }
}

/// Names the kernel that keeps the devices waiting longest because only the CPUs can run it.
remedy remedy_by_porting(const traced_run& run, const analysis& found) {
  double cpu_workers = 0;
  for (const traced_rank& rank : run.ranks) cpu_workers += rank.about.cpu_workers;
  remedy best;
  for (const kernel_total& kernel : found.kernels) {
    const site& origin = run.sites[kernel.origin];
    if (kernel.on_device || origin.runs_on_devices || !origin.is_programs) continue;
    const double gain = std::max(kernel.time_on_path, kernel.time / cpu_workers);
    if (gain <= best.gain) continue;
    best = {fmt::format(
                "Only the CPUs may run \"{}\", which takes {} of their time. Give it a body for the devices.",
                run.texts[kernel.name], readable_time(kernel.time)),
            gain};
  }
  return best;
}

/// A task that compiles its kernel, or loads a library, counts as work and can hide everything else.
std::string note_on_outlier(const traced_run& run, const analysis& found) {
  for (const kernel_total& kernel : found.kernels) {
    const auto longest = static_cast<double>(kernel.longest);
    const auto median = static_cast<double>(kernel.median);
    if (longest <= 100 * median || longest < 0.5 * kernel.time ||
        longest < 0.1 * static_cast<double>(run.length))
      continue;
    return fmt::format(
        " One \"{}\" took {}, though its median is {}; a first call may have to set things up.",
        run.texts[kernel.name], readable_time(longest), readable_time(median));
  }
  return {};
}

}  // namespace

const char* name_of_use(time_use use) {
  constexpr const char* names[time_uses] = {"tasks",    "critical path", "submission", "transfers",
                                            "eviction", "imbalance",     "scheduling"};
  return names[static_cast<std::size_t>(use)];
}

const char* meaning_of(time_use loss) {
  constexpr const char* meanings[time_uses] = {"running tasks",
                                               "waiting for tasks that were still running",
                                               "waiting for the program to submit more",
                                               "waiting for messages or copies",
                                               "waiting for data to be moved out of a full memory, or back",
                                               "idle while ready tasks queued elsewhere",
                                               "idle or in the runtime though a task was ready"};
  return meanings[static_cast<std::size_t>(loss)];
}

remedy remedy_for(time_use loss, const time_account& account, const traced_run& run, const analysis& found) {
  const auto length = static_cast<double>(run.length);
  const double lost = account.share(loss) * length;
  const bool lacks_tasks =
      loss == time_use::critical_path || loss == time_use::imbalance || loss == time_use::scheduling;
  if (account.of_devices && lacks_tasks) {
    if (remedy porting = remedy_by_porting(run, found); porting.gain >= lost / 2)
      return {std::move(porting.advice), std::min(porting.gain, lost)};
  }
  // However idle these workers are, the busiest kind still has its tasks to run.
  const double spare = (1 - found.accounts.front().share(time_use::tasks)) * length;
  return {advice_for(loss, account, run, found), std::clamp(spare, 0.0, lost)};
}

std::string verdict_on(const traced_run& run, const analysis& found) {
  if (found.accounts.empty()) return "No task ran.";
  const time_account& account = found.accounts.front();
  const time_use worst = account.losses().front();
  const std::string busy =
      fmt::format("The {} were busy {:.0f}% of the time", account.of_devices ? "devices" : "CPU workers",
                  100 * account.share(time_use::tasks));
  if (account.share(time_use::tasks) >= 0.95)
    return busy + ", so only faster tasks or more workers would help much." + note_on_outlier(run, found);
  return fmt::format("{}. The largest loss, {:.0f}%, was to {}{}.{}", busy, 100 * account.share(worst),
                     worst == time_use::critical_path ? "the " : "", name_of_use(worst),
                     note_on_outlier(run, found));
}

std::vector<std::string> caveats_of(const traced_run& run, const analysis& found) {
  std::vector<std::string> caveats;
  const auto note = [&](auto applies, std::string_view before, std::string_view after) {
    const auto first = std::ranges::find_if(run.ranks, applies);
    if (first == run.ranks.end()) return;
    const auto others = static_cast<std::uint64_t>(std::count_if(first + 1, run.ranks.end(), applies));
    caveats.push_back(fmt::format("{}{}{}{}", before, first->name,
                                  others != 0 ? " and " + count_of(others, "other") : "", after));
  };
  note([](const traced_rank& rank) { return !rank.about.tasks && !rank.about.lacks_events; },
       "The runtime of ", " did not stop: the job was killed, exited early or is still running.");
  note([](const traced_rank& rank) { return rank.about.lacks_events; }, "The trace of ",
       " is cut short, so events are missing.");
  note([](const traced_rank& rank) { return !rank.clock.error; }, "The clock of ",
       " is aligned only by its date.");
  if (run.missing_ranks != 0) {
    caveats.push_back(
        fmt::format("The trace lacks {}; each needs SIDUS_TRACE, and all the files must be in one "
                    "directory.",
                    count_of(run.missing_ranks, "rank")));
  }
  for (const item which :
       std::span(found.interrupted).first(std::min(found.interrupted.size(), most_interrupted_named))) {
    const traced_node& task = run.nodes[which];
    caveats.push_back(fmt::format("\"{}\" was still running on {}, {}.", run.name_of(task),
                                  run.ranks[task.rank].name, run.tracks[task.track].name));
  }
  if (found.interrupted.size() > most_interrupted_named)
    caveats.push_back(fmt::format("So were {} more.", found.interrupted.size() - most_interrupted_named));
  return caveats;
}

}  // namespace sidus::detail::traces
