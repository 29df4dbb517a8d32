// Reads the events of a run's files, and joins the two ends of its messages.

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "tools/trace/run.hpp"
#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

using track_role = timeline_track::role;
using number_pair = std::pair<std::uint64_t, std::uint64_t>;

struct number_pair_hash {
  std::size_t operator()(const number_pair& key) const noexcept {
    return key.first * 0x9E3779B97F4A7C15U + key.second;
  }
};

/// The cluster's identity, the sender's rank in it, and the sender's number for the message.
using message_key = std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>;

template <class Item>
item append(std::vector<Item>& list, Item added) {
  if (list.size() >= std::size_t{1} << 31) throw bad_trace("the run has more than 2^31 events of one kind");
  list.push_back(std::move(added));
  return static_cast<item>(list.size() - 1);
}

class run_reader {
 public:
  explicit run_reader(traced_run& run) : run_(run) {}

  void read_all() {
    std::map<std::uint64_t, std::int64_t> absent;
    for (item rank = 0; rank != run_.ranks.size(); ++rank) {
      for (const cluster_description& cluster : run_.ranks[rank].about.clusters) {
        members_[{cluster.identity, cluster.rank}] = rank;
        --absent.try_emplace(cluster.identity, cluster.size).first->second;
      }
    }
    for (const auto& [identity, count] : absent)
      run_.missing_ranks =
          std::max(run_.missing_ranks, static_cast<std::uint64_t>(std::max<std::int64_t>(count, 0)));
    for (rank_ = 0; rank_ != run_.ranks.size(); ++rank_) read_file();
    join_messages();
    settle(run_, last_event_);
  }

 private:
  struct stream_state {
    std::uint32_t number = 0;
    instant last_time = 0;
    std::uint64_t last_block = 0;
    std::unordered_map<std::uint32_t, item> sites;
    item open_wait = no_item;
  };
  /// A body's suspension, or its resumption and the node that it waited for.
  struct pause {
    instant at;
    item cause;
  };
  struct arrival {
    message_key key;
    instant at;
    item receive;
  };

  [[nodiscard]] const description& about() const { return run_.ranks[rank_].about; }

  void read_file() {
    std::map<std::uint32_t, stream_state> streams;
    nodes_.clear();
    tracks_.clear();
    first_edge_ = run_.edges.size();
    for (std::uint32_t worker = 0; worker != about().cpu_workers; ++worker) track(track_role::cpu, 0, worker);
    for_each_block(about().file, [&](std::uint32_t number, record_reader& in) {
      if (number == 0) return;
      in_ = &in;
      stream_ = &streams[number];
      stream_->number = number;
      for (trace_format::kind what{}; (what = in.next_kind()) != trace_format::kind::none;) read_event(what);
    });
    in_ = nullptr;
    stream_ = nullptr;
    join_stretches();
  }

  // Each of these reads all its fields before it keeps anything, since the file may end among them.
  void read_event(trace_format::kind what) {
    using enum trace_format::kind;
    if (what < site || what > resumed)
      in_->refuse(fmt::format("there is no event of kind {}", static_cast<int>(what)));
    if (what == site) return read_site();
    if (what == edge) return run_.edges.push_back({node(), node()});
    const instant now = run_.ranks[rank_].clock(in_->time(stream_->last_time));
    last_event_ = std::max(last_event_, now);
    switch (what) {
      case submitted: return read_submission(now);
      case began:
      case issued: return read_start(now, what == issued);
      case ran: {
        const interval when = past_interval(now);
        traced_node& task = run_.nodes[node()];
        static_cast<interval&>(task) = when;
        task.timed_by_device = true;
        return;
      }
      case finished:
      case failed: {
        traced_node& task = run_.nodes[node()];
        if (!task.timed_by_device) task.end = task.finished ? std::min(task.end, now) : now;
        task.finished = true;
        task.failed = task.failed || what == failed;
        return;
      }
      case suspended: return read_suspension(now);
      case resumed: return read_resumption(now);
      case copied: return read_copy(now);
      case evicted: {
        const std::uint8_t from = in_->memory();
        return run_.evictions.push_back({now, in_->number(), rank_, from, in_->flag()});
      }
      case charged: {
        const std::uint8_t in = in_->memory();
        return run_.memory_changes.push_back({now, in_->signed_number(), rank_, in});
      }
      case sent:
      case relayed: return read_message(now, what == relayed);
      case arrived:
      case delivered: {
        const message_key key{named_cluster().identity, peer(), in_->number()};
        return arrivals_.push_back({key, now, what == delivered ? node() : no_item});
      }
      case waiting:
        stream_->open_wait = append(run_.waits, {{now, never}, rank_, stream_->number, in_->flag()});
        return run_.tracks[track(track_role::program, 0, stream_->number)].items.push_back(
            stream_->open_wait);
      default:
        if (stream_->open_wait != no_item) run_.waits[std::exchange(stream_->open_wait, no_item)].end = now;
    }
  }

  void read_site() {
    const std::uint32_t slot = in_->below(trace_format::site_slots, "a slot");
    const bool is_programs = in_->flag();
    const std::uint32_t processors = in_->below(256, "a set of processors");
    const std::uint32_t line = in_->below(std::uint64_t{1} << 32, "a line");
    const item file = text();
    const item name = text();
    const auto [known, is_new] = sites_.try_emplace({name, file, line, is_programs, processors});
    if (is_new)
      known->second =
          append(run_.sites, {name, file, line, is_programs, processors % 2 == 1, processors > 1});
    stream_->sites[slot] = known->second;
  }

  void read_submission(instant now) {
    traced_node& task = run_.nodes[node()];
    const auto origin = stream_->sites.find(in_->below(trace_format::site_slots, "a slot"));
    if (origin == stream_->sites.end()) in_->refuse("a submission names a slot that holds no site");
    task.origin = origin->second;
    task.submitted = now;
    task.thread = stream_->number;
  }

  void read_start(instant now, bool on_device) {
    const item which = node();
    const std::uint8_t memory = on_device ? in_->memory() : 0;
    const std::uint32_t number = in_->below(on_device ? 256 : about().cpu_workers, "a worker or a stream");
    traced_node& task = run_.nodes[which];
    if (task.track != no_item) return;
    task.track = track(on_device ? track_role::stream : track_role::cpu, memory, number);
    task.issued = now;
    if (!task.timed_by_device) task.begin = now;
    run_.tracks[task.track].thread = stream_->number;
    run_.tracks[task.track].items.push_back(which);
  }

  void read_suspension(instant now) {
    const item which = node();
    pauses_[which].push_back({now, no_item});
  }

  void read_resumption(instant now) {
    const item which = node();
    const item cause = node();
    pauses_[which].push_back({now, cause});
  }

  /// Cuts each body that waited into stretches. Their records may be in several streams, since a deep
  /// recursion goes on in a new thread.
  void join_stretches() {
    if (pauses_.empty()) return;
    std::map<item, item> first_stretch;
    std::vector<traced_edge> added;
    for (auto& [task, pauses] : pauses_) {
      if (run_.nodes[task].track == no_item) continue;
      std::ranges::stable_sort(pauses, {}, &pause::at);
      std::vector<item> before;
      for (const pause& each : pauses) {
        if (each.cause != no_item) {
          run_.nodes[task].begin = run_.nodes[task].issued = each.at;
          if (each.cause != task) before.push_back(each.cause);
          continue;
        }
        traced_node part = run_.nodes[task];
        part.end = each.at;
        part.finished = part.is_continued = true;
        part.failed = false;
        const item stretch = append(run_.nodes, part);
        run_.tracks[part.track].items.push_back(stretch);
        first_stretch.try_emplace(task, stretch);
        for (const item earlier : std::exchange(before, {stretch})) added.push_back({stretch, earlier});
      }
      for (const item earlier : before) added.push_back({task, earlier});
      // The trace ends during the wait.
      if (pauses.back().cause == no_item) run_.nodes[task].begin = run_.nodes[task].end = pauses.back().at;
    }
    for (traced_edge& edge : std::span(run_.edges).subspan(first_edge_)) {
      if (const auto first = first_stretch.find(edge.later); first != first_stretch.end())
        edge.later = first->second;
    }
    run_.edges.insert(run_.edges.end(), added.begin(), added.end());
    for (const auto& [key, row] : tracks_) {
      if (run_.tracks[row].what == track_role::cpu)
        std::ranges::stable_sort(run_.tracks[row].items, {},
                                 [&](item which) { return run_.nodes[which].begin; });
    }
    pauses_.clear();
  }

  void read_copy(instant now) {
    traced_copy copy{past_interval(now)};
    copy.from = in_->memory();
    copy.to = in_->memory();
    copy.bytes = in_->amount();
    copy.handle = in_->number();
    copy.name = text();
    copy.rank = rank_;
    const item row = copy.from == trace_format::disk || copy.to == trace_format::disk
                         ? track(track_role::disk, trace_format::disk, stream_->number)
                     : copy.to != 0 ? track(track_role::copies_in, copy.to, 0)
                                    : track(track_role::copies_out, copy.from, 0);
    run_.tracks[row].items.push_back(append(run_.copies, copy));
  }

  void read_message(instant now, bool is_relayed) {
    const cluster_description& on = named_cluster();
    const auto receiver = members_.find({on.identity, peer()});
    const message_key key{on.identity, on.rank, in_->number()};
    traced_message message{{now, never}, in_->amount()};
    const bool has_tag = in_->flag();
    if (const std::int64_t tag = in_->signed_number(); has_tag) message.tag = tag;
    message.name = text();
    message.from = rank_;
    const message_key came_as = is_relayed ? message_key{on.identity, peer(), in_->number()} : key;
    if (!is_relayed) message.send = node();
    if (receiver == members_.end()) return;
    message.to = receiver->second;
    const item added = messages_[key] = append(run_.messages, message);
    if (is_relayed) relays_.emplace(came_as, added);
  }

  void join_messages() {
    for (const auto& [key, at, receive] : arrivals_) {
      const auto found = messages_.find(key);
      if (found == messages_.end()) continue;
      traced_message& message = run_.messages[found->second];
      message.end = std::exchange(message.arrived, true) ? std::min(message.end, at) : at;
      if (receive != no_item) message.receive = receive;
    }
    // A relay passes on the value of the send at the root of its tree.
    std::vector<message_key> keys(run_.messages.size());
    std::vector<item> rooted;
    for (const auto& [key, message] : messages_) {
      keys[message] = key;
      if (run_.messages[message].send != no_item) rooted.push_back(message);
    }
    while (!rooted.empty()) {
      const item parent = rooted.back();
      rooted.pop_back();
      while (const auto child = relays_.extract(keys[parent])) {
        run_.messages[child.mapped()].send = run_.messages[parent].send;
        rooted.push_back(child.mapped());
      }
    }
  }

  item node() {
    stream_->last_block += static_cast<std::uint64_t>(in_->signed_number());
    const auto [known, is_new] = nodes_.try_emplace({stream_->last_block, in_->number()});
    if (is_new) {
      known->second = append(run_.nodes, {});
      run_.nodes.back().rank = rank_;
    }
    return known->second;
  }

  item text() {
    const auto [known, is_new] = texts_.try_emplace(valid_utf8(in_->text()));
    if (is_new) known->second = append(run_.texts, known->first);
    return known->second;
  }

  item track(track_role what, std::uint8_t memory, std::uint32_t number) {
    const auto [known, is_new] = tracks_.try_emplace({static_cast<unsigned>(what) << 8 | memory, number});
    if (is_new) known->second = append(run_.tracks, {rank_, what, memory, number});
    return known->second;
  }

  interval past_interval(instant now) {
    const instant end = now - in_->amount();
    return {end - in_->amount(), end};
  }
  const cluster_description& named_cluster() {
    return about().clusters[in_->below(about().clusters.size(), "a cluster")];
  }
  std::uint32_t peer() { return in_->below(trace_format::rank_limit, "a rank"); }

  traced_run& run_;
  instant last_event_ = never;
  std::unordered_map<std::string, item> texts_{{"", 0}};
  std::map<std::tuple<item, item, std::uint32_t, bool, std::uint32_t>, item> sites_;
  std::map<number_pair, item> members_;
  std::map<message_key, item> messages_;
  std::multimap<message_key, item> relays_;
  std::vector<arrival> arrivals_;

  // The file that is being read.
  item rank_ = 0;
  std::unordered_map<number_pair, item, number_pair_hash> nodes_;
  std::unordered_map<number_pair, item, number_pair_hash> tracks_;
  std::map<item, std::vector<pause>> pauses_;
  std::size_t first_edge_ = 0;
  record_reader* in_ = nullptr;
  stream_state* stream_ = nullptr;
};

}  // namespace

traced_run read_run(std::vector<description> files) {
  traced_run run;
  const std::vector<clock_map> clocks = align_clocks(files);
  std::map<std::uint32_t, int> runtimes;
  for (description& file : files) {
    std::string name = fmt::format("rank {}", file.rank());
    if (const int count = ++runtimes[file.rank()]; count > 1) name += fmt::format(", runtime {}", count);
    run.ranks.push_back({std::move(file), clocks[run.ranks.size()], std::move(name)});
  }
  run_reader(run).read_all();
  for (traced_rank& rank : run.ranks) rank.about.file.bytes = {};
  return run;
}

}  // namespace sidus::detail::traces
