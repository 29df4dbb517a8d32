// What a trace costs for each event, in the CPU time of the threads that record, so that a busy machine
// matters little. The worker is held while a batch of chained tasks is submitted, so neither thread spins.
//
// usage: tracing DIRECTORY [TASKS]; it leaves one trace of that many tasks there.

#include <algorithm>
#include <ctime>
#include <semaphore>

#include "probe.hpp"

namespace {

constexpr long batch = 1000;
/// Submitted, an edge, began and finished.
constexpr double events_per_task = 4;

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e9 * static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec);
}

/// The mean for a task, so the batches in which the file grows count too.
double nanoseconds_per_task(const std::optional<std::string>& directory, long batches) {
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0, .trace = directory});
  long count = 0;
  const auto counter = rt.value("counter", count);
  double submitting = 0;
  double running = 0;
  std::binary_semaphore submitted(0);
  for (long round = 0; round != batches; ++round) {
    rt.submit("hold", read_write(counter), [&](long& /*value*/) {
      submitted.acquire();
      running -= thread_nanoseconds();
    });
    submitting -= thread_nanoseconds();
    for (long i = 0; i != batch; ++i) rt.submit("step", read_write(counter), [](long& value) { ++value; });
    submitting += thread_nanoseconds();
    rt.submit("stop", read(counter), [&](long /*value*/) { running += thread_nanoseconds(); });
    submitted.release();
    rt.wait();
  }
  probe::check(*rt.acquire(read(counter)) == batches * batch);
  return (submitting + running) / static_cast<double>(batches * batch);
}

}  // namespace

int main(int argc, char** argv) {
  const probe::command_line given(argc, argv);
  if (argc < 2 || std::getenv("SIDUS_TRACE") != nullptr) {
    std::fputs("usage: tracing DIRECTORY [TASKS], with SIDUS_TRACE unset\n", stderr);
    return 2;
  }
  const long batches = std::max(1L, given.number(0, 1'000'000) / batch);
  const double off = nanoseconds_per_task(std::nullopt, batches);
  const double on = nanoseconds_per_task(given.name(), batches);
  std::printf("a task: %.1f ns off, %.1f ns on; an event: %.1f ns\n", off, on, (on - off) / events_per_task);
}
