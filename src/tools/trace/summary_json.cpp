#include <algorithm>
#include <array>
#include <ctime>

#include <nlohmann/json.hpp>

#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

using json = nlohmann::ordered_json;

template <class Amount>
double in_seconds(Amount nanoseconds) {
  return static_cast<double>(nanoseconds) / 1e9;
}

json ranks_as_json(const traced_run& run, const analysis& found) {
  json all = json::array();
  for (item rank = 0; rank != run.ranks.size(); ++rank) {
    const auto& [about, clock, name] = run.ranks[rank];
    all.push_back({{"name", name},
                   {"rank", about.rank()},
                   {"host", about.host},
                   {"process", about.process},
                   {"file", valid_utf8(about.file.name)},
                   {"complete", about.tasks && !about.lacks_events},
                   {"cpu_workers", about.cpu_workers},
                   {"tasks", found.ranks[rank].tasks},
                   {"work_seconds", in_seconds(found.ranks[rank].work)},
                   {"clock_offset_seconds", in_seconds(clock.offset)},
                   {"clock_error_seconds", clock.error ? json(in_seconds(*clock.error)) : json()}});
  }
  return all;
}

json accounts_as_json(const traced_run& run, const analysis& found) {
  json all = json::array();
  for (const time_account& account : found.accounts) {
    json losses = json::array();
    for (const time_use loss : account.losses()) {
      const bool matters = account.share(loss) >= time_account::worth_a_remedy;
      const remedy cure = matters ? remedy_for(loss, account, run, found) : remedy{};
      losses.push_back({{"cause", name_of_use(loss)},
                        {"share", account.share(loss)},
                        {"meaning", meaning_of(loss)},
                        {"remedy", matters ? json(cure.advice) : json()},
                        {"gain_seconds", matters ? json(in_seconds(cure.gain)) : json()}});
    }
    all.push_back({{"kind", account.of_devices ? "devices" : "CPU workers"},
                   {"count", account.workers},
                   {"busy", account.share(time_use::tasks)},
                   {"lost", std::move(losses)}});
  }
  return all;
}

json kernels_as_json(const traced_run& run, std::span<const kernel_total> kernels) {
  json all = json::array();
  for (const kernel_total& kernel : kernels) {
    all.push_back({{"name", run.texts[kernel.name]},
                   {"processor", kernel.processor},
                   {"source", run.source_of(run.sites[kernel.origin])},
                   {"tasks", kernel.tasks},
                   {"seconds", in_seconds(kernel.time)},
                   {"median_seconds", in_seconds(kernel.median)},
                   {"longest_seconds", in_seconds(kernel.longest)},
                   {"critical_tasks", kernel.tasks_on_path},
                   {"critical_seconds", in_seconds(kernel.time_on_path)}});
  }
  return all;
}

json handles_as_json(std::span<const handle_traffic> handles) {
  json all = json::array();
  for (const handle_traffic& each : handles) {
    all.push_back({{"name", each.name},
                   {"messages", each.messages},
                   {"message_bytes", each.message_bytes},
                   {"copies", each.copies},
                   {"copy_bytes", each.copy_bytes}});
  }
  return all;
}

json receivers_as_json(const traced_run& run, std::span<const task_traffic> tasks) {
  json all = json::array();
  for (const auto& [origin, messages, bytes] : tasks) {
    all.push_back({{"name", run.texts[run.sites[origin].name]},
                   {"source", run.source_of(run.sites[origin])},
                   {"messages", messages},
                   {"bytes", bytes}});
  }
  return all;
}

json memories_as_json(const traced_run& run, const analysis& found) {
  json all = json::array();
  for (const memory_total& memory : found.memories) {
    const auto& described = run.ranks[memory.rank].about.memories;
    const auto about = described.find(memory.memory);
    const std::string name = run.memory_name(memory.rank, memory.memory);
    all.push_back({{"rank", memory.rank},
                   {"name", name},
                   {"device", about != described.end() ? about->second.name : name},
                   {"budget", memory.budget != 0 ? json(memory.budget) : json()},
                   {"peak", memory.peak},
                   {"bytes_in", memory.bytes_in},
                   {"bytes_out", memory.bytes_out},
                   {"evictions", memory.evictions}});
  }
  return all;
}

}  // namespace

std::string json_string(std::string_view bytes) { return json(valid_utf8(bytes)).dump(); }

std::string date_of(const description& file) {
  const auto seconds = static_cast<std::time_t>(file.date / 1'000'000'000);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T UTC", gmtime_r(&seconds, &parts));
  return text.data();
}

json summary_as_json(const traced_run& run, const analysis& found, std::size_t most_names) {
  const auto first_of = [&](const auto& list) {
    return std::span(list).first(std::min(list.size(), most_names));
  };
  json traffic = json::array();
  for (const auto& [from, to, messages, bytes] : found.traffic)
    traffic.push_back({{"from", from}, {"to", to}, {"messages", messages}, {"bytes", bytes}});
  double work = 0;
  for (const rank_total& rank : found.ranks) work += rank.work;
  return {{"program", run.ranks.front().about.program},
          {"started", date_of(run.ranks.front().about)},
          {"seconds", in_seconds(run.length)},
          {"work_seconds", in_seconds(work)},
          {"tasks", found.tasks},
          {"failed_tasks", found.failed},
          {"unfinished_tasks", found.unfinished},
          {"messages", run.messages.size()},
          {"message_bytes", found.message_bytes},
          {"copies", run.copies.size()},
          {"copy_bytes", found.copy_bytes},
          {"verdict", verdict_on(run, found)},
          {"caveats", caveats_of(run, found)},
          {"critical_path",
           {{"tasks", found.critical_path.size()}, {"seconds", in_seconds(found.critical_time)}}},
          {"workers", accounts_as_json(run, found)},
          {"kernels", kernels_as_json(run, first_of(found.kernels))},
          {"ranks", ranks_as_json(run, found)},
          {"traffic", std::move(traffic)},
          {"traffic_by_handle", handles_as_json(first_of(found.traffic_by_handle))},
          {"traffic_by_task", receivers_as_json(run, first_of(found.traffic_by_task))},
          {"memories", memories_as_json(run, found)}};
}

}  // namespace sidus::detail::traces
