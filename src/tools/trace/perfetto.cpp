// Chrome's JSON trace format. Perfetto gives process and thread 0 a meaning, takes a thread whose number is
// its process's for the main one, and drops an arrow whose ends are not inside slices.

#include <fmt/core.h>

#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

std::string in_microseconds(instant nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

class perfetto_writer {
 public:
  perfetto_writer(const traced_run& run, std::ostream& out) : run_(run), out_(out) {
    names_.reserve(run.texts.size());
    for (const std::string& text : run.texts) names_.push_back(json_string(text));
    sources_.reserve(run.sites.size());
    for (const site& each : run.sites) sources_.push_back(json_string(run.source_of(each)));
  }

  std::uint64_t write(const analysis& found, bool with_edges) {
    out_ << "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
    for (item rank = 0; rank != run_.ranks.size(); ++rank) {
      const track_id messages = messages_of(rank);
      describe(messages, "process",
               fmt::format("{} on {}", run_.ranks[rank].name, run_.ranks[rank].about.host), rank);
      if (!run_.messages.empty()) describe(messages, "thread", "messages", messages.thread);
    }
    std::vector<bool> is_critical(run_.nodes.size());
    for (const item node : found.critical_path) is_critical[node] = true;
    for (item track = 0; track != run_.tracks.size(); ++track) write_track(track, is_critical);
    for (const traced_message& message : run_.messages) write_message(message);
    for (const memory_total& memory : found.memories) write_memory(memory);
    if (with_edges) write_edges();
    out_ << "\n]}\n";
    return events_;
  }

 private:
  struct track_id {
    std::size_t process;
    std::size_t thread;
  };

  [[nodiscard]] track_id messages_of(item rank) const {
    return {rank + 1U, run_.ranks.size() + 1 + run_.tracks.size() + rank};
  }
  [[nodiscard]] track_id id_of(item track) const {
    return {run_.tracks[track].rank + 1U, run_.ranks.size() + 1 + track};
  }

  /// The name is JSON already, and `more` starts with a comma.
  void event(char phase, track_id on, instant at, std::string_view category, std::string_view name,
             std::string_view more) {
    out_ << fmt::format("{}\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{},\"cat\":\"{}\",\"name\":{}{}}}",
                        events_++ != 0 ? "," : "", phase, on.process, on.thread, in_microseconds(at),
                        category, name, more);
  }

  void slice(track_id on, interval when, std::string_view category, std::string_view name,
             std::string_view details) {
    event('X', on, when.begin, category, name,
          fmt::format(",\"dur\":{},\"args\":{{{}}}", in_microseconds(when.length()), details));
  }

  void arrow(std::string_view category, track_id from, instant leaves, track_id to, instant arrives) {
    const std::string id = fmt::format(",\"id\":{}", events_);
    const std::string name = fmt::format("\"{}\"", category);
    event('s', from, leaves, category, name, id);
    event('f', to, arrives, category, name, id + ",\"bp\":\"e\"");
  }

  void describe(track_id which, std::string_view what, std::string_view name, std::size_t position) {
    event('M', which, 0, "__metadata", fmt::format("\"{}_name\"", what),
          fmt::format(",\"args\":{{\"name\":{}}}", json_string(name)));
    event('M', which, 0, "__metadata", fmt::format("\"{}_sort_index\"", what),
          fmt::format(",\"args\":{{\"sort_index\":{}}}", position));
  }

  void write_track(item number, const std::vector<bool>& is_critical) {
    const timeline_track& track = run_.tracks[number];
    const track_id on = id_of(number);
    describe(on, "thread", track.name, on.thread);
    for (const item which : track.items) {
      if (track.holds_tasks()) {
        const traced_node& task = run_.nodes[which];
        const site& origin = run_.site_of(task);
        slice(
            on, task, origin.is_programs ? "task" : "runtime", names_[origin.name],
            fmt::format("\"source\":{},\"queued_ns\":{}{}{}{}", sources_[task.origin],
                        task.begin - task.ready, is_critical[which] ? ",\"critical\":true" : "",
                        task.failed ? ",\"failed\":true" : "", task.finished ? "" : ",\"unfinished\":true"));
      } else if (track.what == timeline_track::role::program) {
        slice(on, run_.waits[which], "wait",
              run_.waits[which].for_other_ranks ? "\"wait for all ranks\"" : "\"wait\"", "");
      } else {
        const traced_copy& copy = run_.copies[which];
        slice(on, copy, "copy", names_[copy.name],
              fmt::format("\"from\":\"{}\",\"to\":\"{}\",\"bytes\":{},\"for_eviction\":{}",
                          run_.memory_name(copy.rank, copy.from), run_.memory_name(copy.rank, copy.to),
                          copy.bytes, copy.for_eviction));
      }
    }
  }

  /// Messages overlap, so each is a span of its own, with a mark at both ends for its arrow.
  void write_message(const traced_message& message) {
    const track_id from = messages_of(message.from);
    const track_id to = messages_of(message.to);
    const std::string& name = names_[message.name];
    const std::string details =
        fmt::format("\"from\":\"{}\",\"to\":\"{}\",\"bytes\":{}{}", run_.ranks[message.from].name,
                    run_.ranks[message.to].name, message.bytes,
                    message.tag ? fmt::format(",\"tag\":{}", *message.tag) : "");
    const std::string id = fmt::format(",\"id2\":{{\"local\":\"{:#x}\"}}", events_);
    event('b', to, message.begin, "flight", "\"incoming\"",
          fmt::format("{},\"args\":{{\"handle\":{},{}}}", id, name, details));
    event('e', to, message.end, "flight", "\"incoming\"", id);
    slice(from, {message.begin, message.begin + 1}, "send", name, details);
    if (!message.arrived) return;
    const instant arrival = std::max(message.end, message.begin + 1);
    slice(to, {arrival, arrival + 1}, "receive", name, details);
    arrow("message", from, message.begin, to, arrival);
  }

  void write_memory(const memory_total& memory) {
    const std::string name = fmt::format("\"memory of {}\"", run_.memory_name(memory.rank, memory.memory));
    for (const auto& [at, bytes] : memory.levels)
      event('C', messages_of(memory.rank), at, "memory", name,
            fmt::format(",\"args\":{{\"bytes\":{}}}", bytes));
  }

  void write_edges() {
    for (const traced_edge& edge : run_.edges) {
      const traced_node& earlier = run_.nodes[edge.earlier];
      const traced_node& later = run_.nodes[edge.later];
      if (earlier.track == no_item || later.track == no_item) continue;
      const instant leaves = earlier.begin + earlier.length() / 2;
      const instant arrives = later.begin + later.length() / 2;
      if (leaves < arrives) arrow("dependency", id_of(earlier.track), leaves, id_of(later.track), arrives);
    }
  }

  const traced_run& run_;
  std::ostream& out_;
  std::vector<std::string> names_;
  std::vector<std::string> sources_;
  std::uint64_t events_ = 0;
};

}  // namespace

std::uint64_t write_perfetto(const traced_run& run, const analysis& found, bool with_edges,
                             std::ostream& out) {
  return perfetto_writer(run, out).write(found, with_edges);
}

}  // namespace sidus::detail::traces
