#pragma once

// Writes traces record by record, as docs/tracing.md describes them, so that tests know every time exactly.

#include <initializer_list>
#include <map>
#include <variant>

#include "trace/support.hpp"

namespace sidus::test {

using record_kind = detail::trace_format::kind;

class written_file {
 public:
  using number = std::int64_t;
  /// By the true clock.
  struct at {
    number time;
  };
  struct node {
    number id;
  };
  using field = std::variant<number, const char*, at, node>;

  /// The file's clock runs ahead of the true one by `offset`, and gains `drift` in each nanosecond.
  explicit written_file(number workers, number rank = 0, number ranks = 1, number offset = 0,
                        double drift = 0)
      : offset_(offset), drift_(drift) {
    add(0, record_kind::process,
        {at{0}, 1'700'000'000'000'000'000, 100 + rank, 1, offset != 0 ? "b" : "a", "test"});
    add(0, record_kind::workers, {workers});
    if (ranks != 1) add(0, record_kind::cluster, {77, rank, ranks, rank});
    add(0, record_kind::end, {at{0}, 1});
  }

  [[nodiscard]] number local(number time) const {
    return 1'000'000 + time + offset_ + static_cast<number>(drift_ * static_cast<double>(time));
  }

  void add(std::uint32_t number_of_stream, record_kind what, std::initializer_list<field> fields) {
    stream& out = streams_[number_of_stream];
    out.records += static_cast<char>(what);
    for (const field& each : fields) {
      if (const auto* plain = std::get_if<number>(&each)) out.put(*plain);
      if (const auto* text = std::get_if<const char*>(&each)) {
        out.put(std::ssize(std::string_view(*text)));
        out.records += *text;
      }
      if (const auto* when = std::get_if<at>(&each))
        out.put(local(when->time) - std::exchange(out.time, local(when->time)));
      if (const auto* which = std::get_if<node>(&each)) {
        out.put(static_cast<number>(
            detail::trace_format::fold_sign(which->id - std::exchange(out.block, which->id))));
        out.put(0);
      }
    }
  }

  /// On stream 1. `processors` is 0 for a node that is no task.
  void submit(number id, const char* name, number time, std::initializer_list<number> after = {},
              number processors = 1) {
    add(1, record_kind::site, {0, processors != 0 ? 1 : 0, processors, 7, "test.cpp", name});
    for (const number earlier : after) add(1, record_kind::edge, {node{id}, node{earlier}});
    add(1, record_kind::submitted, {at{time}, node{id}, 0});
  }
  void run(number id, std::uint32_t worker, number begin, number end) {
    add(10 + worker, record_kind::began, {at{begin}, node{id}, number{worker}});
    add(10 + worker, record_kind::finished, {at{end}, node{id}});
  }
  /// The same for the two ends of a message, on stream 2.
  void send(number id, number to, number time) {
    add(2, record_kind::sent, {at{time}, 0, to, 1, 65536, 1, 10, "halo", node{id}});
    add(2, record_kind::finished, {at{time}, node{id}});
  }
  void receive(number id, number from, number time) {
    add(2, record_kind::delivered, {at{time}, 0, from, 1, node{id}});
    add(2, record_kind::finished, {at{time}, node{id}});
  }
  void meet(number series, number entered, number left) {
    add(0, record_kind::meeting, {0, series, local(entered), local(left)});
  }

  [[nodiscard]] std::string bytes() const {
    std::string all = "SIDUSTRC";
    const auto word = [&](std::size_t value) {
      for (int shift = 0; shift != 32; shift += 8) all += static_cast<char>(value >> shift);
    };
    word(1);
    word(0);
    for (const auto& [number_of_stream, each] : streams_) {
      word(8 + each.records.size());
      word(number_of_stream);
      all += each.records;
    }
    return all;
  }

 private:
  struct stream {
    void put(number value) {
      auto rest = static_cast<std::uint64_t>(value);
      for (; rest >= 128; rest >>= 7) records += static_cast<char>(rest | 128);
      records += static_cast<char>(rest);
    }

    std::string records;
    number time = 0;
    number block = 0;
  };

  number offset_;
  double drift_;
  std::map<std::uint32_t, stream> streams_;
};

inline opened_run open_files(const std::vector<std::string>& contents) {
  std::vector<traces::description> files;
  files.reserve(contents.size());
  for (const std::string& bytes : contents)
    files.push_back(
        traces::describe({"file", {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()}}));
  return opened_run(traces::read_run(traces::group_into_runs(std::move(files)).at(0)));
}

}  // namespace sidus::test
