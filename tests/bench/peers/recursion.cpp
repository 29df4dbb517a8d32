// The work of recursion.hpp on oneTBB (ON_TBB), on Taskflow 4 (ON_TASKFLOW), or else on OpenMP.

#include "../recursion.hpp"

#if defined(ON_TBB)
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>
#include <tbb/task_group.h>

struct peer {
  struct group {
    explicit group(peer& /*on*/) {}
    void fork(const auto& work) { tasks.run(work); }
    void join() { tasks.wait(); }
    tbb::task_group tasks;
  };

  static void start(const auto& work) { work(); }
  static void both(const auto& first, const auto& second) { tbb::parallel_invoke(first, second); }
  static void even(std::size_t count, const auto& body) { tbb::parallel_for(std::size_t{0}, count, body); }
  static void uneven(std::size_t count, const auto& body) { even(count, body); }

  tbb::global_control threads{tbb::global_control::max_allowed_parallelism,
                              static_cast<std::size_t>(recursion::workers())};
};

#elif defined(ON_TASKFLOW)
#include <taskflow/algorithm/for_each.hpp>
#include <taskflow/taskflow.hpp>

struct peer {
  struct group {
    explicit group(peer& on) : tasks(on.executor.task_group()) {}
    void fork(const auto& work) { tasks.silent_async(work); }
    void join() { tasks.corun(); }
    tf::TaskGroup tasks;
  };

  void start(const auto& work) { executor.async(work).get(); }
  void both(const auto& first, const auto& second) {
    group forked(*this);
    forked.fork(first);
    second();
    forked.join();
  }
  void even(std::size_t count, const auto& body) {
    tf::Taskflow loop;
    loop.for_each_index(std::size_t{0}, count, std::size_t{1}, body);
    executor.run(loop).get();
  }
  void uneven(std::size_t count, const auto& body) { even(count, body); }

  tf::Executor executor{static_cast<std::size_t>(recursion::workers())};
};

#else
struct peer {
  struct group {
    explicit group(peer& /*on*/) {}
    template <class Work>
    static void fork(Work work) {
#pragma omp task firstprivate(work)
      work();
    }
    static void join() {
#pragma omp taskwait
    }
  };

  void start(const auto& work) const {
#pragma omp parallel num_threads(threads)
#pragma omp single
    work();
  }
  static void both(const auto& first, const auto& second) {
    group::fork(first);
    second();
    group::join();
  }
  void even(std::size_t count, const auto& body) const {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (std::size_t i = 0; i < count; ++i) body(i);
  }
  /// With its default chunk of one iteration, the dynamic schedule would only measure its shared counter.
  void uneven(std::size_t count, const auto& body) const {
#pragma omp parallel for schedule(dynamic, 64) num_threads(threads)
    for (std::size_t i = 0; i < count; ++i) body(i);
  }

  int threads = recursion::workers();
};
#endif

int main(int argc, char** argv) {
  peer on;
  return recursion::run(on, argc, argv);
}
