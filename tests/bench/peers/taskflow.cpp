// The task graphs of probes/local.c on Taskflow, which is given its edges by hand.
// usage: WORKERS=N taskflow empty|chain|stencil|metg|recorded-metg [size]; taskflow efficiency NANOSECONDS.

#include <array>
#include <string_view>
#include <vector>

#include <taskflow/taskflow.hpp>

#include "../probes/probe.h"

namespace {

tf::Executor* executor = nullptr;
double grain_us = 0;

double empty(long count) {
  std::vector<char> ran(static_cast<std::size_t>(count) * 64, 1);
  const double start = now();
  for (std::size_t at = 0; at != ran.size(); at += 64) executor->silent_async([mark = &ran[at]] { ++*mark; });
  executor->wait_for_all();
  const double elapsed = now() - start;
  for (std::size_t at = 0; at != ran.size(); at += 64) CHECK(ran[at] == 2);
  return elapsed / static_cast<double>(count);
}

double chain(long count) {
  std::uint64_t x = 0;
  const auto bump = [&x] { x = mix(x, 1); };
  const double start = now();
  tf::AsyncTask last = executor->silent_dependent_async(bump);
  for (long index = 1; index != count; ++index) last = executor->silent_dependent_async(bump, last);
  executor->wait_for_all();
  const double elapsed = now() - start;
  std::uint64_t want = 0;
  for (long index = 0; index != count; ++index) want = mix(want, 1);
  CHECK(x == want);
  return elapsed / static_cast<double>(count);
}

struct alignas(128) cell {
  std::uint64_t got;
  std::uint64_t want;
};

/// The three tasks that wrote a task's inputs are also all that read what it overwrites.
double stencil(long count) {
  const std::size_t width = 4 * executor->num_workers();
  const std::size_t steps = static_cast<std::size_t>(count) / width;
  std::vector<cell> cells(2 * width);
  std::vector<tf::AsyncTask> writers(2 * width);
  for (std::size_t index = 0; index != cells.size(); ++index) cells[index] = {index, index};
  const auto sweep = [&](auto visit) {
    for (std::size_t step = 0; step != steps; ++step) {
      const std::size_t old_row = step % 2 * width;
      for (std::size_t i = 0; i != width; ++i)
        visit(step, width - old_row + i, old_row + (i + width - 1) % width, old_row + i,
              old_row + (i + 1) % width);
    }
  };
  const double start = now();
  sweep([&](std::size_t step, std::size_t out, std::size_t left, std::size_t middle, std::size_t right) {
    const auto body = [result = &cells[out], a = &cells[left], b = &cells[middle], c = &cells[right]] {
      spin_us(grain_us);
      result->got = mix(mix(a->got, b->got), c->got);
    };
    writers[out] =
        step == 0 ? executor->silent_dependent_async(body)
                  : executor->silent_dependent_async(body, writers[left], writers[middle], writers[right]);
  });
  executor->wait_for_all();
  const double elapsed = now() - start;
  sweep([&](std::size_t /*step*/, std::size_t out, std::size_t left, std::size_t middle, std::size_t right) {
    cells[out].want = mix(mix(cells[left].want, cells[middle].want), cells[right].want);
  });
  for (const cell& each : cells) CHECK(each.got == each.want);
  return elapsed / static_cast<double>(steps * width);
}

/// The same from a graph of 20 steps, which is built once and run again and again.
double built_stencil(long count) {
  constexpr std::size_t steps = 20;
  const std::size_t width = 4 * executor->num_workers();
  const std::size_t rounds = static_cast<std::size_t>(count) / width / steps;
  std::vector<cell> cells(2 * width);
  for (std::size_t index = 0; index != cells.size(); ++index) cells[index] = {index, index};
  const auto sweep = [&](auto visit) {
    for (std::size_t step = 0; step != steps; ++step) {
      const std::size_t old_row = step % 2 * width;
      for (std::size_t i = 0; i != width; ++i)
        visit(step, width - old_row + i, old_row + (i + width - 1) % width, old_row + i,
              old_row + (i + 1) % width);
    }
  };
  tf::Taskflow graph;
  std::vector<tf::Task> writers(2 * width);
  sweep([&](std::size_t step, std::size_t out, std::size_t left, std::size_t middle, std::size_t right) {
    writers[out] =
        graph.emplace([result = &cells[out], a = &cells[left], b = &cells[middle], c = &cells[right]] {
          spin_us(grain_us);
          result->got = mix(mix(a->got, b->got), c->got);
        });
    if (step != 0) writers[out].succeed(writers[left], writers[middle], writers[right]);
  });
  executor->run(graph).wait();
  const double start = now();
  executor->run_n(graph, rounds).wait();
  const double elapsed = now() - start;
  for (std::size_t round = 0; round != rounds + 1; ++round) {
    sweep(
        [&](std::size_t /*step*/, std::size_t out, std::size_t left, std::size_t middle, std::size_t right) {
          cells[out].want = mix(mix(cells[left].want, cells[middle].want), cells[right].want);
        });
  }
  for (const cell& each : cells) CHECK(each.got == each.want);
  return elapsed / static_cast<double>(rounds * steps * width);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc > 1 && getenv("WORKERS") != nullptr);
  const std::string_view what = argv[1];
  const long count = argc > 2 ? strtol(argv[2], nullptr, 10) : 200'000;
  const auto workers = static_cast<int>(strtol(getenv("WORKERS"), nullptr, 10));
  tf::Executor pool(static_cast<std::size_t>(workers));
  executor = &pool;
  if (what == "metg") {
    printf("metg %.2f us\n", metg_us(stencil, count / 10, workers, &grain_us));
  } else if (what == "recorded-metg") {
    printf("recorded-metg %.2f us\n", metg_us(built_stencil, count, workers, &grain_us));
  } else if (what == "efficiency") {
    grain_us = 1e-3 * static_cast<double>(count);
    const long tasks = 4L * workers * (1 + 50'000'000 / (count + 2000) / std::max(workers, 4));
    printf("efficiency %.1f %%\n", 100 * 1e-6 * grain_us / workers / stencil(tasks));
  } else {
    CHECK(what == "empty" || what == "chain" || what == "stencil");
    printf("%s %.0f ns/task\n", argv[1],
           1e9 * (what == "empty"   ? empty
                  : what == "chain" ? chain
                                    : stencil)(count));
  }
}
