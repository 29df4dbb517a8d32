#include "tools/trace_summary.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/terminal.hpp"
#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"
#include "trace/amounts.hpp"

namespace sidus::detail::traces {
namespace {

using text_rows = std::vector<std::vector<std::string>>;

constexpr std::size_t rows_in_summary = 10;

std::string as_percent(double share) { return fmt::format("{:5.1f}%", 100 * share); }
std::string as_size(std::uint64_t bytes) { return bytes != 0 ? readable_size(bytes) : "-"; }

/// The first row is the heading.
void print_briefly(text_rows rows) {
  if (rows.size() == 1) return;
  const std::size_t left_out = rows.size() - std::min(rows.size(), 1 + rows_in_summary);
  rows.resize(rows.size() - left_out);
  fmt::print("\n");
  terminal::print_table(rows);
  if (left_out != 0) fmt::print("and {} more\n", left_out);
}

void print_losses(const time_account& account, const traced_run& run, const analysis& found) {
  fmt::print("\nWhere the time of {} went\n",
             count_of(account.workers, account.of_devices ? "device" : "CPU worker"));
  text_rows rows{{as_percent(account.share(time_use::tasks)), name_of_use(time_use::tasks)}};
  for (const time_use loss : account.losses())
    rows.push_back({as_percent(account.share(loss)), name_of_use(loss), meaning_of(loss)});
  terminal::print_table(rows, "  ");
  const time_use worst = account.losses().front();
  if (account.share(worst) < time_account::worth_a_remedy) return;
  const auto [advice, gain] = remedy_for(worst, account, run, found);
  fmt::print("  Likeliest remedy: {}\n  It could save about {}, {:.0f}% of the run.\n", printable(advice),
             readable_time(gain), 100 * gain / static_cast<double>(run.length));
}

void print_traffic(const traced_run& run, const analysis& found) {
  text_rows pairs{{"From", "To", "Messages", "Size"}};
  for (const auto& [from, to, messages, bytes] : found.traffic)
    pairs.push_back(
        {run.ranks[from].name, run.ranks[to].name, std::to_string(messages), readable_size(bytes)});
  print_briefly(std::move(pairs));

  text_rows tasks{{"Received for", "Messages", "Size", "Source"}};
  for (const auto& [origin, messages, bytes] : found.traffic_by_task) {
    tasks.push_back({printable(run.texts[run.sites[origin].name]), std::to_string(messages),
                     readable_size(bytes), printable(run.source_of(run.sites[origin]))});
  }
  print_briefly(std::move(tasks));

  text_rows handles{{"Handle", "Messages", "Sent", "Copies", "Copied"}};
  for (const handle_traffic& each : found.traffic_by_handle) {
    handles.push_back({each.name.empty() ? "(unnamed)" : printable(each.name), std::to_string(each.messages),
                       as_size(each.message_bytes), std::to_string(each.copies), as_size(each.copy_bytes)});
  }
  print_briefly(std::move(handles));
}

void print_totals(const traced_run& run, const analysis& found) {
  text_rows kernels{{"Kernel", "On", "Tasks", "Time", "Median", "Longest", "On the critical path", "Source"}};
  for (const kernel_total& kernel : found.kernels) {
    kernels.push_back({printable(run.texts[kernel.name]), kernel.processor, std::to_string(kernel.tasks),
                       readable_time(kernel.time), readable_time(static_cast<double>(kernel.median)),
                       readable_time(static_cast<double>(kernel.longest)),
                       kernel.tasks_on_path != 0 ? readable_time(kernel.time_on_path) : "-",
                       printable(run.source_of(run.sites[kernel.origin]))});
  }
  print_briefly(std::move(kernels));

  print_traffic(run, found);

  text_rows memories{{"Memory", "Peak", "Budget", "In", "Out", "Evictions"}};
  for (const memory_total& memory : found.memories) {
    if (memory.peak == 0) continue;
    memories.push_back(
        {fmt::format("{}, {}", run.ranks[memory.rank].name, run.memory_name(memory.rank, memory.memory)),
         as_size(memory.peak), as_size(memory.budget), as_size(memory.bytes_in), as_size(memory.bytes_out),
         std::to_string(memory.evictions)});
  }
  print_briefly(std::move(memories));
}

}  // namespace

void print_summary(const traced_run& run, const analysis& found) {
  const description& first = run.ranks.front().about;
  fmt::print("{}, {}: {} in {} on {}", printable(first.program), date_of(first),
             count_of(found.tasks, "task"), readable_time(static_cast<double>(run.length)),
             count_of(run.ranks.size(), "rank"));
  if (found.failed != 0) fmt::print(", {} failed or skipped", found.failed);
  if (found.unfinished != 0) fmt::print(", {} unfinished", found.unfinished);
  fmt::print("\n");
  for (const std::string& caveat : caveats_of(run, found)) fmt::print("{}\n", printable(caveat));
  fmt::print("{}\n", printable(verdict_on(run, found)));
  if (!found.critical_path.empty()) {
    fmt::print("The critical path has {} and takes {}, {:.0f}% of the run.\n",
               count_of(found.critical_path.size(), "task"), readable_time(found.critical_time),
               100 * found.critical_time / static_cast<double>(run.length));
  }
  for (const time_account& account : found.accounts) print_losses(account, run, found);
  print_totals(run, found);
}

void print_runs(const catalogue& trace, bool as_json) {
  terminal::document runs = terminal::document::array();
  text_rows rows{{"Run", "Started", "Program", "Ranks", "Tasks"}};
  for (const std::vector<description>& files : trace.runs()) {
    const bool ended =
        std::ranges::all_of(files, [](const description& file) { return file.tasks.has_value(); });
    std::uint64_t tasks = 0;
    for (const description& file : files) tasks += file.tasks.value_or(0);
    runs.push_back({{"run", rows.size()},
                    {"started", date_of(files.front())},
                    {"program", files.front().program},
                    {"ranks", files.size()},
                    {"tasks", ended ? terminal::document(tasks) : terminal::document()}});
    rows.push_back({std::to_string(rows.size()), date_of(files.front()), printable(files.front().program),
                    std::to_string(files.size()), ended ? std::to_string(tasks) : "did not end"});
  }
  as_json ? terminal::print_document({{"runs", runs}}) : terminal::print_table(rows);
}

}  // namespace sidus::detail::traces
