// Costs of one rank's runtime.
// usage: local empty|chain|stencil|metg|recorded-metg|pending|startup|idle [size]; local efficiency
// NANOSECONDS. Prints "name value unit".

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <optional>
#include <thread>

#include "probe.hpp"

namespace {

using namespace probe;
using word = std::uint64_t;

double grain_us = 0;
/// Whether the stencil replays a recording, which has been replayed once before.
bool is_recorded = false;

void spin() {
  if (grain_us <= 0) return;
  for (const double end = now() + 1e-6 * grain_us; now() < end;) {
  }
}

/// Independent tasks without data. Seconds per task.
double empty(sidus::runtime& rt, long count) {
  std::vector<char> ran(static_cast<std::size_t>(count) * 64, 1);
  const double start = now();
  for (std::size_t at = 0; at != ran.size(); at += 64) rt.submit("mark", [mark = &ran[at]] { ++*mark; });
  rt.wait();
  const double elapsed = now() - start;
  for (std::size_t at = 0; at != ran.size(); at += 64) check(ran[at] == 2);
  return elapsed / static_cast<double>(count);
}

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * static_cast<double>(usage.ru_maxrss);
}

/// Tasks that all update one handle. Seconds per task; with `held`, bytes per task while none may start.
double chain(sidus::runtime& rt, long count, bool held) {
  word x = 0;
  auto handle = rt.value("x", x);
  std::optional<sidus::host_access<word, 0>> gate;
  if (held) gate = rt.acquire(read_write(handle));
  const double before = peak_bytes();
  const double start = now();
  for (long i = 0; i != count; ++i)
    rt.submit("bump", read_write(handle), [](word& value) { value = mix(value, 1); });
  const double grown = peak_bytes() - before;
  gate.reset();
  rt.wait();
  const double elapsed = now() - start;
  handle = {};
  word want = 0;
  for (long i = 0; i != count; ++i) want = mix(want, 1);
  check(x == want);
  return (held ? grown : elapsed) / static_cast<double>(count);
}

/// Four columns per worker: each task reads three cells and writes one. Seconds per task.
double stencil(sidus::runtime& rt, long count) {
  const int width = 4 * rt.workers(sidus::processor::cpu);
  long steps = count / width;
  stencil_grid<sidus::handle<word, 0>> grid(
      width, [&](word& value, int /*column*/) { return rt.value("cell", value); });
  const auto submit = [&](auto& out, auto& left, auto& middle, auto& right) {
    rt.submit("cell", write(out.handle), read(left.handle), read(middle.handle), read(right.handle),
              [](word& result, const word& a, const word& b, const word& c) {
                spin();
                result = mix(mix(a, b), c);
              });
  };
  sidus::recording round;
  if (is_recorded) {
    steps -= steps % steps_in_round;
    round = rt.record([&] { grid.sweep(steps_in_round, submit); });
    rt.replay(round, warm_up_rounds);
    rt.wait();
  }
  const double start = now();
  is_recorded ? rt.replay(round, static_cast<std::size_t>(steps / steps_in_round))
              : grid.sweep(steps, submit);
  rt.wait();
  const double elapsed = now() - start;
  grid.verify(steps + (is_recorded ? warm_up_rounds * steps_in_round : 0),
              [](int /*column*/) { return true; });
  return elapsed / static_cast<double>(steps * width);
}

/// The shortest stencil task, in microseconds, that keeps the workers half busy. Bisected on a log scale, by
/// the majority of three runs.
double metg_us(sidus::runtime& rt, long count) {
  double low = 0.0625;
  double high = 256;
  for (int step = 0; step != 8; ++step) {
    grain_us = std::sqrt(low * high);
    int busy = 0;
    for (int run = 0; run != 3; ++run) {
      busy += grain_us * 1e-6 / rt.workers(sidus::processor::cpu) >= 0.5 * stencil(rt, count) ? 1 : 0;
    }
    (busy >= 2 ? high : low) = grain_us;
  }
  return high;
}

double idle_share(sidus::runtime& rt) {
  chain(rt, 1000, false);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
}

}  // namespace

int main(int argc, char** argv) {
  const command_line given(argc, argv);
  const std::string_view what = given.name();
  const long count = given.number(0, 200'000);
  const double start = now();
  sidus::runtime rt;
  if (what == "empty") {
    std::printf("empty %.0f ns/task\n", 1e9 * empty(rt, count));
  } else if (what == "chain") {
    std::printf("chain %.0f ns/task\n", 1e9 * chain(rt, count, false));
  } else if (what == "stencil") {
    std::printf("stencil %.0f ns/task\n", 1e9 * stencil(rt, count));
  } else if (what == "metg") {
    std::printf("metg %.2f us\n", metg_us(rt, count / 10));
  } else if (what == "recorded-metg") {
    is_recorded = true;
    std::printf("recorded-metg %.2f us\n", metg_us(rt, count));
  } else if (what == "efficiency") {
    const int workers = rt.workers(sidus::processor::cpu);
    grain_us = 1e-3 * static_cast<double>(count);
    const long tasks = 4L * workers * (1 + 50'000'000 / (count + 2000) / std::max(workers, 4));
    std::printf("efficiency %.1f %%\n", 100 * 1e-6 * grain_us / workers / stencil(rt, tasks));
  } else if (what == "pending") {
    std::printf("pending %.0f bytes/task\n", chain(rt, count, true));
  } else if (what == "startup") {
    chain(rt, 1, false);
    std::printf("startup %.1f ms\n", 1e3 * (now() - start));
  } else if (what == "idle") {
    std::printf("idle %.1f %%core\n", 100 * idle_share(rt));
  } else {
    std::fputs("usage: local empty|chain|stencil|metg|recorded-metg|pending|startup|idle [size]\n", stderr);
    return 2;
  }
}
