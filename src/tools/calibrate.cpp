#include "tools/calibrate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include <sidus/sidus.hpp>

#include "driver/device_kinds.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t small_bytes = 256;
constexpr std::size_t most_bytes = std::size_t{32} << 20;
/// The part of a memory's room that a buffer may take.
constexpr std::size_t room_share = 4;
constexpr int small_rounds = 32, large_rounds = 8;

/// Its body touches nothing, so the CPU's views will do on any device.
template <std::size_t Index>
struct idle_device : cpu_processor {
  static constexpr part role = body_on(accelerator_kinds[Index].kind);
};

/// Submits a task that does nothing, and that has a body for every kind of device.
template <class... Access>
task submit_idle_task(engine& running, worker_choice workers, Access... access) {
  const auto submit = [&](submission wanted) {
    wanted.workers = workers;
    return running.submissions().submit(wanted);
  };
  const auto idle = [](auto&&... /*values*/) {};
  return [&]<std::size_t... Index>(std::index_sequence<Index...> /*kinds*/) {
    return erase_task<false>(submit, calibration_task, access...,
                             body<idle_device<Index>, decltype(idle)>{idle}...);
  }(std::make_index_sequence<accelerator_kinds.size()>{});
}

class calibration {
 public:
  explicit calibration(runtime& rt)
      : rt_(rt), engine_(*door::inside(rt)), all_(engine_.scheduling().places().descriptions()) {}

  [[nodiscard]] std::string name_of(std::size_t place) const {
    return place == 0 ? "host" : all_[place].about.name;
  }

  [[nodiscard]] std::size_t buffer_bytes(std::size_t from, std::size_t to) const {
    std::size_t bytes = most_bytes;
    for (const std::size_t place : {std::size_t{0}, from, to})
      bytes = std::min({bytes, all_[place].room.total / room_share, all_[place].room.largest});
    return std::max(bytes / small_bytes, std::size_t{2}) * small_bytes;
  }

  [[nodiscard]] link_cost measure(std::size_t from, std::size_t to) {
    const std::size_t bytes = buffer_bytes(from, to);
    const double small_ns = copy_ns(from, to, small_bytes, small_rounds);
    const double large_ns = copy_ns(from, to, bytes, large_rounds);
    return {small_ns, std::max(large_ns - small_ns, large_ns / 4) / static_cast<double>(bytes - small_bytes)};
  }

 private:
  /// How much longer a read takes when the value has to come from elsewhere.
  double copy_ns(std::size_t from, std::size_t to, std::size_t bytes, int rounds) {
    const auto buffer = rt_.vector<std::byte>("calibration", bytes);
    std::ranges::fill(rt_.acquire(write(buffer)), std::byte{1});
    touch(from, read(buffer));
    nanoseconds fetching = nanoseconds::max();
    nanoseconds resident = nanoseconds::max();
    for (int round = 0; round != rounds; ++round) {
      touch(from, write(buffer));
      fetching = std::min(fetching, touch(to, read(buffer)));
      resident = std::min(resident, touch(to, read(buffer)));
    }
    return static_cast<double>(std::max({fetching - resident, fetching / 8, nanoseconds(1)}).count());
  }

  /// Returns how long it took to use the value in that place.
  template <class Access>
  nanoseconds touch(std::size_t place, Access access) {
    const clock::time_point began = clock::now();
    if (place == 0) {
      rt_.acquire(access).release();
    } else {
      const processor kind = all_[place].about.kind;
      const auto is_alike = [&](const placement::description& each) { return each.about.kind == kind; };
      const auto index = static_cast<int>(std::ranges::count_if(all_.first(place), is_alike));
      submit_idle_task(engine_, {.pinned = true, .kind = kind, .index = index}, access).wait();
    }
    const nanoseconds took = clock::now() - began;
    if ((access.target->status.load() & status_bit(static_cast<memory_id>(place))) == 0) {
      throw error(fmt::format("the value did not reach {}", name_of(place)));
    }
    return took;
  }

  runtime& rt_;
  engine& engine_;
  std::span<const placement::description> all_;
};

/// The runtime gives its reasons when it refuses a task.
std::string why_no_device(runtime& rt) {
  try {
    submit_idle_task(*door::inside(rt), {});
  } catch (const no_worker_error& refusal) {
    const std::string text = refusal.what();
    return text.substr(
        std::min(text.find(fmt::format("\n  {}", accelerator_kinds.front().name)), text.size()));
  }
  return {};
}

}  // namespace

void calibrate(runtime& rt, std::FILE* out) {
  placement& places = door::inside(rt)->scheduling().places();
  const std::size_t count = places.descriptions().size();
  if (count == 1)
    return fmt::print(out, "There is no device, so nothing to calibrate.{}\n", why_no_device(rt));

  calibration links(rt);
  std::size_t begun = 0;
  std::size_t failed = 0;
  for (std::size_t from = 0; from != count; ++from) {
    for (std::size_t to = 0; to != count; ++to) {
      if (from == to) continue;
      fmt::print(out, "[{}/{}] {} -> {}, up to {:.4g} MiB: ", ++begun, count * (count - 1),
                 links.name_of(from), links.name_of(to),
                 static_cast<double>(links.buffer_bytes(from, to)) / (1 << 20));
      std::fflush(out);
      try {
        const link_cost cost = links.measure(from, to);
        places.set_link(static_cast<memory_id>(from), static_cast<memory_id>(to), cost);
        fmt::print(out, "latency {:.1f} us, {:.2f} GB/s\n", cost.latency_ns / 1e3, 1 / cost.ns_per_byte);
      } catch (const error& failure) {
        fmt::print(out, "failed: {}\n", failure.what());
        ++failed;
      }
    }
  }
  std::fflush(out);
  if (const std::optional<std::string> trouble = places.save()) throw error(*trouble);
  if (failed != count * (count - 1)) fmt::print(out, "Stored in {}\n", places.store_directory().string());
  if (failed != 0) throw error(fmt::format("{} of the {} links could not be measured", failed, begun));
}

}  // namespace sidus::detail
