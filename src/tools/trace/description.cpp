#include "tools/trace/description.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "driver/device_kinds.hpp"
#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

void read_description_record(trace_format::kind what, record_reader& in, instant& last, description& found) {
  using enum trace_format::kind;
  switch (what) {
    case process:
      found.started = in.time(last);
      found.date = in.number();
      found.process = in.number();
      found.serial = in.number();
      found.host = valid_utf8(in.text());
      found.program = valid_utf8(in.text());
      break;
    case workers:
      found.cpu_workers = in.below(trace_format::worker_limit + 1, "the number of workers");
      break;
    case memory: {
      const std::uint8_t id = in.memory();
      found.memories[id] = {in.below(processor_kinds + 1, "a kind of memory"), in.amount(),
                            valid_utf8(in.text())};
      break;
    }
    case cluster:
      found.clusters.push_back({in.number(), in.below(trace_format::rank_limit, "a rank"),
                                in.below(trace_format::rank_limit + 1, "the size of a cluster"),
                                in.below(trace_format::rank_limit, "a rank")});
      break;
    case meeting: {
      cluster_description& of = found.clusters[in.below(found.clusters.size(), "a cluster")];
      const std::uint32_t series = in.below(UINT32_MAX, "a series");
      const cluster_description::meeting times{in.amount(), in.amount()};
      of.series[series].push_back(times);
      break;
    }
    case end:
      (void)in.time(last);
      found.tasks = in.number();
      break;
    default: in.refuse(fmt::format("a description has no record of kind {}", static_cast<int>(what)));
  }
}

std::uint64_t start_of(const std::vector<description>& run) {
  return std::ranges::min_element(run, {}, &description::date)->date;
}

}  // namespace

description describe(const file_image& file) {
  description found{file};
  instant last = 0;
  found.lacks_events = !for_each_block(file, [&](std::uint32_t stream, record_reader& in) {
    if (stream != 0) return;
    for (trace_format::kind what{}; (what = in.next_kind()) != trace_format::kind::none;)
      read_description_record(what, in, last, found);
  });
  if (found.date == 0)
    throw bad_trace(fmt::format("\"{}\" ends before its first record", printable(file.name)));
  return found;
}

std::vector<std::vector<description>> group_into_runs(std::vector<description> files) {
  const auto order = [](const description& each) {
    return std::tuple(each.rank(), each.date, each.process, each.serial);
  };
  std::ranges::sort(files, {}, order);
  // A copy of a file adds nothing.
  const auto copies = std::ranges::unique(files, {}, order);
  files.erase(copies.begin(), copies.end());

  std::vector<std::size_t> leader(files.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto leader_of = [&](std::size_t file) {
    while (leader[file] != file) file = leader[file] = leader[leader[file]];
    return file;
  };
  std::map<std::uint64_t, std::size_t> first_member;
  for (std::size_t file = 0; file != files.size(); ++file) {
    for (const cluster_description& cluster : files[file].clusters) {
      const std::size_t theirs = leader_of(first_member.try_emplace(cluster.identity, file).first->second);
      leader[leader_of(file)] = theirs;
    }
  }
  std::vector<std::vector<description>> runs(files.size());
  for (std::size_t file = 0; file != files.size(); ++file)
    runs[leader_of(file)].push_back(std::move(files[file]));
  std::erase_if(runs, [](const auto& run) { return run.empty(); });
  std::ranges::stable_sort(runs, {}, start_of);
  return runs;
}

}  // namespace sidus::detail::traces
