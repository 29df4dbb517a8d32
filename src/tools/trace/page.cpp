// The report as one page. Its data is JSON, in which long lists are rows of varints in base 64;
// page/common.js says what their columns are.

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "page_parts.hpp"
#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

using page_json = nlohmann::ordered_json;

constexpr std::size_t names_in_table = 200;
/// A memory's curve keeps its highest and its last level in each of this many slices of the run.
constexpr double memory_slices = 2000;

class packed_rows {
 public:
  template <class... Numbers>
  void add(Numbers... numbers) {
    (add_number(static_cast<std::uint64_t>(numbers)), ...);
  }

  [[nodiscard]] std::string in_base_64() const {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string text;
    std::uint32_t bits = 0;
    unsigned count = 0;
    for (const std::uint8_t byte : bytes_) {
      bits = bits << 8 | byte;
      for (count += 8; count >= 6; count -= 6) text += digits[bits >> (count - 6) & 63];
    }
    if (count != 0) text += digits[bits << (6 - count) & 63];
    return text;
  }

 private:
  void add_number(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_.push_back(static_cast<std::uint8_t>(number | 0x80));
    bytes_.push_back(static_cast<std::uint8_t>(number));
  }

  std::vector<std::uint8_t> bytes_;
};

page_json tracks_for_page(const traced_run& run, const analysis& found) {
  std::vector<bool> is_critical(run.nodes.size());
  for (const item node : found.critical_path) is_critical[node] = true;
  page_json all = page_json::array();
  for (const timeline_track& track : run.tracks) {
    if (track.items.empty() && !track.holds_tasks()) continue;
    const bool of_waits = track.what == timeline_track::role::program;
    packed_rows rows;
    instant last = 0;
    for (const item which : track.items) {
      const interval& when = run.interval_of(track, which);
      rows.add(when.begin - std::exchange(last, when.end), when.length());
      if (track.holds_tasks()) {
        const traced_node& task = run.nodes[which];
        const int marks = (is_critical[which] ? 1 : 0) | (task.failed ? 2 : 0) | (task.finished ? 0 : 4);
        rows.add(task.origin, task.begin - task.ready, marks);
      } else if (of_waits) {
        rows.add(0, 0, run.waits[which].for_other_ranks);
      } else {
        rows.add(run.copies[which].name, run.copies[which].bytes, run.copies[which].for_eviction);
      }
    }
    all.push_back({{"rank", track.rank},
                   {"name", track.name},
                   {"holds", track.holds_tasks() ? "tasks"
                             : of_waits          ? "waits"
                                                 : "copies"},
                   {"count", track.items.size()},
                   {"rows", rows.in_base_64()}});
  }
  return all;
}

page_json messages_for_page(const traced_run& run) {
  std::vector<const traced_message*> sorted;
  sorted.reserve(run.messages.size());
  for (const traced_message& message : run.messages) sorted.push_back(&message);
  std::ranges::sort(sorted, {}, &interval::begin);
  packed_rows rows;
  instant last = 0;
  for (const traced_message* each : sorted) {
    rows.add(each->begin - std::exchange(last, each->begin), each->length(), each->from, each->to, each->name,
             each->bytes, each->arrived);
  }
  return {{"count", sorted.size()}, {"rows", rows.in_base_64()}};
}

page_json levels_for_page(const memory_total& memory, instant length) {
  page_json points = page_json::array();
  const auto slice_of = [length](instant at) {
    return std::floor(memory_slices * static_cast<double>(at) / static_cast<double>(length + 1));
  };
  for (auto first = memory.levels.begin(); first != memory.levels.end();) {
    const auto end = std::find_if(first, memory.levels.end(), [&](const auto& level) {
      return slice_of(level.first) != slice_of(first->first);
    });
    const auto highest = std::ranges::max_element(first, end, {}, &std::pair<instant, std::uint64_t>::second);
    points.push_back(*highest);
    // What is given back after the work would only draw a line down the edge.
    if (highest + 1 != end && end[-1].first != length) points.push_back(end[-1]);
    first = end;
  }
  return points;
}

void make_printable(page_json& value) {
  if (value.is_string()) value = printable(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (page_json& part : value) make_printable(part);
}

page_json data_for_page(const traced_run& run, const analysis& found) {
  page_json data = summary_as_json(run, found, names_in_table);
  data["length"] = run.length;
  data["kernel_count"] = found.kernels.size();
  data["handle_count"] = found.traffic_by_handle.size();
  data["receiver_count"] = found.traffic_by_task.size();
  data["texts"] = run.texts;
  make_printable(data);
  for (std::size_t index = 0; index != found.memories.size(); ++index)
    data["memories"][index]["levels"] = levels_for_page(found.memories[index], run.length);
  for (std::size_t index = 0; index != found.accounts.size(); ++index) {
    packed_rows rows;
    for (const time_by_use& slice : found.accounts[index].slices) {
      for (const double share : slice) rows.add(std::lround(1000 * share));
    }
    data["workers"][index]["slices"] = {{"count", found.accounts[index].slices.size()},
                                        {"rows", rows.in_base_64()}};
  }
  packed_rows sites;
  for (const site& each : run.sites) sites.add(each.name, each.file, each.line);
  data["sites"] = {{"count", run.sites.size()}, {"rows", sites.in_base_64()}};
  data["tracks"] = tracks_for_page(run, found);
  data["flights"] = messages_for_page(run);
  return data;
}

}  // namespace

void write_page(const traced_run& run, const analysis& found, std::ostream& out) {
  out << page_parts::head << "<style>\n" << page_parts::style << "</style>\n" << page_parts::body;
  out << "<script type=\"application/json\" id=\"data\">";
  // Without a "<", nothing in a label can end the element or begin a comment.
  const std::string data = data_for_page(run, found).dump();
  std::string_view rest = data;
  for (std::size_t at = 0; (at = rest.find('<')) != std::string_view::npos; rest.remove_prefix(at + 1))
    out << rest.substr(0, at) << "\\u003c";
  out << rest << "</script>\n<script>\n" << page_parts::script << "</script>\n";
}

}  // namespace sidus::detail::traces
