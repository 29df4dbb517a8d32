#include "placement/backlog.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

constexpr std::size_t most_bands = 64;
constexpr int tasks_in_a_lap = 16;
// What a device keeps in its streams, where nothing can overtake it: this much work, or this many tasks in
// each if that is more.
constexpr double issued_work_ns = 3e6;
constexpr int issued_tasks_per_stream = 2;

}  // namespace

std::vector<backlog::band>::iterator backlog::band_from(int level) {
  return std::ranges::lower_bound(bands_, level, std::greater(), &band::level);
}

backlog::entry backlog::add(int priority, double run_ns, double copy_ns) {
  auto joined = band_from(priority);
  if (bands_.size() == most_bands) {
    if (joined == bands_.end()) --joined;
  } else if (joined == bands_.end() || joined->level != priority) {
    joined = bands_.insert(joined, {.level = priority});
  }
  for (band* sum : {&*joined, &all_}) {
    ++sum->tasks;
    sum->run_ns += run_ns;
    sum->copy_ns += copy_ns;
  }
  return {run_ns, copy_ns, joined->level};
}

void backlog::remove(const entry& ended, const time_source& now) {
  const auto left = band_from(ended.level);
  for (band* sum : {&*left, &all_}) {
    --sum->tasks;
    sum->run_ns = sum->tasks == 0 ? 0 : std::max(0.0, sum->run_ns - ended.run_ns);
    sum->copy_ns = sum->tasks == 0 ? 0 : std::max(0.0, sum->copy_ns - ended.copy_ns);
  }
  if (left->tasks == 0) bands_.erase(left);
  if (streams_ > 1) measure_pace(ended.run_ns, now);
}

void backlog::measure_pace(double run_ns, const time_source& now) {
  if (all_.tasks == 0) {
    lap_tasks_ = -1;
    return;
  }
  lap_run_ns_ += run_ns;
  if (lap_tasks_ >= 0 && ++lap_tasks_ != tasks_in_a_lap) return;
  const clock::time_point time = now();
  if (lap_tasks_ > 0) {
    const double seen = std::chrono::duration<double, std::nano>(time - lap_began_).count() / lap_run_ns_;
    pace_ += (std::clamp(seen, 1.0 / streams_, 1.0) - pace_) / 4;
  }
  lap_tasks_ = 0;
  lap_run_ns_ = 0;
  lap_began_ = time;
}

double backlog::issued_ns() const {
  if (all_.tasks == 0) return 0;
  const double longest =
      std::max(issued_work_ns, issued_tasks_per_stream * streams_ * all_.run_ns / all_.tasks);
  return pace_ * std::min(all_.run_ns, longest);
}

double backlog::wait_ns(int priority, int workers) const {
  if (all_.tasks < static_cast<std::uint32_t>(workers)) return 0;
  double run_ns = 0;
  double copy_ns = 0;
  for (const band& each : bands_) {
    if (each.level < priority) break;
    run_ns += each.run_ns;
    copy_ns += each.copy_ns;
  }
  // The tasks that are running may be less urgent.
  if (streams_ == 0) return std::min(all_.run_ns, run_ns + all_.run_ns / all_.tasks) / workers;
  // Copies overlap with kernels, but not with each other.
  return std::max(copy_ns, std::min(pace_ * all_.run_ns, pace_ * run_ns + issued_ns()));
}

}  // namespace sidus::detail
