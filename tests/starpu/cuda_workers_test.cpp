// Several CUDA workers on each device. The devices are simulated, and reorder whatever they may.

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>
#include <vector>

#include <sidus/starpu.hpp>

#include "starpu/core/session.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace {

constexpr int workers_on_each = 3;
constexpr int device_workers = 2 * workers_on_each;

sidus::test::simulated_queue& local_queue() {
  return *static_cast<sidus::test::simulated_queue*>(
      static_cast<sidus::cuda_queue*>(sidus::detail::capi::worker_at(starpu_worker_get_id()).queue));
}

unsigned* number_in(void* variable) { return reinterpret_cast<unsigned*>(STARPU_VARIABLE_GET_PTR(variable)); }

/// Its argument is the set of workers that may run it.
void mix_on_device(void** buffers, void* argument) {
  unsigned allowed = 0;
  starpu_codelet_unpack_args(argument, &allowed);
  EXPECT_NE(allowed >> starpu_worker_get_id() & 1U, 0);
  local_queue().enqueue(
      [to = number_in(buffers[0]), from = number_in(buffers[1])] { *to = *to * 3 + *from; });
}

void add_on_device(void** buffers, void* /*argument*/) {
  local_queue().enqueue([to = number_in(buffers[0]), from = number_in(buffers[1])] { *to += *from; });
}

void clear_on_device(void** buffers, void* /*argument*/) {
  local_queue().enqueue([number = number_in(buffers[0])] { *number = 0; });
}

starpu_codelet asynchronous_codelet(starpu_cuda_func_t kernel, int buffers) {
  starpu_codelet made{};
  made.cuda_funcs[0] = kernel;
  made.cuda_flags[0] = STARPU_CUDA_ASYNC;
  made.nbuffers = buffers;
  return made;
}

class cuda_workers : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(setenv("STARPU_NWORKER_PER_CUDA", "3", 1), 0);
    c_api.emplace(*rt);
    ASSERT_EQ(unsetenv("STARPU_NWORKER_PER_CUDA"), 0);
    for (std::size_t index = 0; index != values.size(); ++index) {
      starpu_variable_data_register(&handles[index], STARPU_MAIN_RAM,
                                    reinterpret_cast<std::uintptr_t>(&values[index]), sizeof(unsigned));
    }
  }

  void TearDown() override {
    for (starpu_data_handle_t each : handles) starpu_data_unregister(each);
    EXPECT_EQ(values, expected);
    c_api.reset();
  }

  sidus::test::simulation world{.devices = 2, .lent_cores = 16};
  std::unique_ptr<sidus::runtime> rt = sidus::test::simulate(world, {.cpu_workers = 1});
  std::optional<sidus::starpu::scope> c_api;
  std::array<unsigned, 7> values{1, 2, 3, 4, 5, 6, 7};
  std::array<unsigned, 7> expected = values;
  std::array<starpu_data_handle_t, 7> handles{};
  starpu_codelet mixing = asynchronous_codelet(&mix_on_device, 2);
  starpu_codelet contributing = asynchronous_codelet(&add_on_device, 2);
  starpu_codelet folding = asynchronous_codelet(&add_on_device, 2);
  starpu_codelet clearing = asynchronous_codelet(&clear_on_device, 1);
};

TEST_F(cuda_workers, each_has_a_number_and_a_stream) {
  ASSERT_EQ(starpu_cuda_worker_get_count(), device_workers);
  std::array<void*, device_workers> queues{};
  starpu_execute_on_each_worker(
      [](void* seen) {
        const int me = starpu_worker_get_id();
        EXPECT_EQ(local_queue().device(), me / workers_on_each);
        EXPECT_EQ(starpu_worker_get_local_memory_node(), 1 + me / workers_on_each);
        EXPECT_EQ(starpu_worker_get_subworkerid(me), me % workers_on_each);
        static_cast<void**>(seen)[me] = &local_queue();
      },
      queues.data(), STARPU_CUDA);
  EXPECT_EQ(std::ranges::count(queues, nullptr), 0);
  EXPECT_EQ(std::set(queues.begin(), queues.end()).size(), device_workers);
}

TEST_F(cuda_workers, slow_kernels_share_a_thread_unless_each_worker_is_given_one) {
  static std::array<std::set<std::thread::id>, device_workers> callers;
  callers = {};
  starpu_codelet slow = asynchronous_codelet(
      [](void** /*buffers*/, void* /*argument*/) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
        callers.at(starpu_worker_get_id_check()).insert(std::this_thread::get_id());
      },
      0);
  starpu_pause();
  for (int step = 0; step != 300; ++step) ASSERT_EQ(starpu_task_insert(&slow, 0), 0);
  starpu_resume();
  starpu_task_wait_for_all();
  starpu_execute_on_each_worker(
      [](void*) { callers.at(starpu_worker_get_id_check()).insert(std::this_thread::get_id()); }, nullptr,
      STARPU_CUDA);
  std::set<std::thread::id> all;
  for (const auto& threads : callers) {
    EXPECT_EQ(threads.size(), 1);
    all.insert(threads.begin(), threads.end());
  }
  EXPECT_EQ(all.size(), std::getenv("STARPU_CUDA_THREAD_PER_WORKER") != nullptr ? device_workers : 2);
}

TEST_F(cuda_workers, tasks_keep_their_order_and_their_workers) {
  std::array<int, 3> chosen{1, 2, 5};
  const unsigned context =
      starpu_sched_ctx_create(chosen.data(), 3, "some", STARPU_SCHED_CTX_POLICY_NAME, "eager", 0);
  for (unsigned step = 0; step != 600; ++step) {
    // The second half takes the fast path.
    if (step == 300) starpu_sched_ctx_delete(context);
    const unsigned to = step * 3 % 7;
    const unsigned from = (to + 1 + step % 5) % 7;
    const int worker = step % 4 == 0 ? static_cast<int>(step / 4 % device_workers) : -1;
    const bool is_in_context = step < 300 && step % 4 == 1;
    const unsigned allowed = worker >= 0 ? 1U << worker : is_in_context ? 0b100110U : 0b111111U;
    expected[to] = expected[to] * 3 + expected[from];
    ASSERT_EQ(starpu_task_insert(&mixing, STARPU_RW, handles[to], STARPU_R, handles[from], STARPU_VALUE,
                                 &allowed, sizeof allowed, STARPU_EXECUTE_ON_WORKER, worker, STARPU_SCHED_CTX,
                                 is_in_context ? context : 0U, 0),
              0);
  }
}

/// A simulated device's memory is the host's, so this is like a library that has a stream of its own.
void mix_outside_stream(void** buffers, void* /*argument*/) {
  *number_in(buffers[0]) = *number_in(buffers[0]) * 3 + *number_in(buffers[1]);
}

TEST_F(cuda_workers, an_asynchronous_kernel_may_use_its_data_outside_its_stream) {
  starpu_codelet outside = asynchronous_codelet(&mix_outside_stream, 2);
  mixing.cuda_flags[0] |= SIDUS_RUN_AHEAD;
  const unsigned anywhere = ~0U;
  for (unsigned step = 0; step != 600; ++step) {
    const unsigned to = step * 3 % 7;
    const unsigned from = (to + 1 + step % 5) % 7;
    expected[to] = expected[to] * 3 + expected[from];
    ASSERT_EQ(starpu_task_insert(step % 3 == 0 ? &outside : &mixing, STARPU_RW, handles[to], STARPU_R,
                                 handles[from], STARPU_VALUE, &anywhere, sizeof anywhere, 0),
              0);
  }
  starpu_task_wait_for_all();
}

TEST_F(cuda_workers, a_contribution_made_outside_the_stream_follows_the_start_of_its_copy) {
  starpu_codelet outside = asynchronous_codelet(
      [](void** buffers, void* /*argument*/) { *number_in(buffers[0]) += *number_in(buffers[1]); }, 2);
  starpu_data_set_reduction_methods(handles[0], &folding, &clearing);
  for (int step = 0; step != 40; ++step) {
    expected[0] += expected[1];
    ASSERT_EQ(starpu_task_insert(step % 2 == 0 ? &outside : &contributing, STARPU_REDUX, handles[0], STARPU_R,
                                 handles[1], 0),
              0);
  }
  starpu_task_wait_for_all();
}

TEST_F(cuda_workers, a_kernel_that_promises_to_keep_to_its_stream_is_called_behind_its_predecessors) {
  contributing.cuda_flags[0] |= SIDUS_RUN_AHEAD;
  world.kernels_frozen = true;
  for (int step = 0; step != 3; ++step) {
    expected[0] += expected[1];
    EXPECT_EQ(starpu_task_insert(&contributing, STARPU_RW, handles[0], STARPU_R, handles[1],
                                 STARPU_EXECUTE_ON_WORKER, 1, 0),
              0);
  }
  sidus::test::spin_until([this] { return world.kernels_enqueued == 3; });
  world.kernels_frozen = false;
}

class observed_chain : public cuda_workers {
 protected:
  /// A link of the chain, which the test destroys.
  starpu_task* next_link() {
    contributing.cuda_flags[0] |= SIDUS_RUN_AHEAD;
    expected[0] += expected[1];
    starpu_task* task = starpu_task_build(&contributing, STARPU_RW, handles[0], STARPU_R, handles[1], 0);
    task->destroy = 0;
    task->sched_ctx = context;
    task->workerids = &allowed_workers;
    task->workerids_len = 1;
    return links.emplace_back(task);
  }

  void expect_run_ahead() {
    world.kernels_frozen = true;
    for (int step = 0; step != 3; ++step) EXPECT_EQ(starpu_task_submit(next_link()), 0);
    sidus::test::spin_until([this] { return world.kernels_enqueued == 3; });
    world.kernels_frozen = false;
    starpu_task_wait_for_all();
  }

  void TearDown() override {
    starpu_task_wait_for_all();
    for (starpu_task* each : links) starpu_task_destroy(each);
    starpu_profiling_status_set(STARPU_PROFILING_DISABLE);
    cuda_workers::TearDown();
  }

  unsigned context = 0;
  std::uint32_t allowed_workers = 0b010;
  std::vector<starpu_task*> links;
};

TEST_F(observed_chain, runs_ahead_under_profiling_and_its_times_do_not_overlap) {
  starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
  expect_run_ahead();
  double last_end = 0;
  for (starpu_task* each : links) {
    EXPECT_EQ(each->profiling_info->workerid, 1);
    EXPECT_GE(starpu_timing_timespec_to_us(&each->profiling_info->start_time), last_end);
    last_end = starpu_timing_timespec_to_us(&each->profiling_info->end_time);
    EXPECT_LE(starpu_timing_timespec_to_us(&each->profiling_info->start_time), last_end);
  }
}

TEST_F(observed_chain, runs_ahead_while_counters_are_collected) {
  starpu_perf_counter_collection_start();
  expect_run_ahead();
}

TEST_F(observed_chain, runs_ahead_in_a_second_context) {
  int member = 1;
  context = starpu_sched_ctx_create(&member, 1, "one", STARPU_SCHED_CTX_POLICY_NAME, "eager", 0);
  allowed_workers = ~0U;
  expect_run_ahead();
}

TEST_F(observed_chain, does_not_follow_its_predecessor_to_a_worker_that_has_left_its_context) {
  int leaving = 1;
  int joining = 4;
  context = starpu_sched_ctx_create(&leaving, 1, "one", STARPU_SCHED_CTX_POLICY_NAME, "eager", 0);
  allowed_workers = ~0U;
  starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
  ASSERT_EQ(starpu_data_acquire(handles[0], STARPU_RW), 0);
  starpu_task* first = next_link();
  first->execute_on_a_specific_worker = 1;
  first->workerid = 1;
  EXPECT_EQ(starpu_task_submit(first), 0);
  EXPECT_EQ(starpu_task_submit(next_link()), 0);
  starpu_sched_ctx_add_workers(&joining, 1, context);
  starpu_sched_ctx_remove_workers(&leaving, 1, context);
  starpu_data_release(handles[0]);
  starpu_task_wait_for_all();
  EXPECT_EQ(links.back()->profiling_info->workerid, joining);
}

TEST_F(observed_chain, stops_at_a_held_end_and_at_a_declared_predecessor) {
  starpu_task* signal = starpu_task_create();
  starpu_task_end_dep_add(next_link(), 1);
  (void)next_link();
  starpu_task_declare_deps(next_link(), 1, signal);
  for (starpu_task* each : links) EXPECT_EQ(starpu_task_submit(each), 0);
  sidus::test::spin_until([this] { return world.kernels_enqueued >= 1; });
  starpu_execute_on_each_worker([](void*) {}, nullptr, STARPU_CUDA);
  EXPECT_EQ(world.kernels_enqueued, 1);
  starpu_task_end_dep_release(links.front());
  starpu_task_wait_for_no_ready();
  EXPECT_EQ(world.kernels_enqueued, 2);
  EXPECT_EQ(starpu_task_submit(signal), 0);
}

TEST_F(cuda_workers, a_task_that_waits_for_an_upload_holds_up_no_other) {
  world.frozen = true;
  expected[0] += expected[1];
  expected[2] = 0;
  EXPECT_EQ(starpu_task_insert(&contributing, STARPU_RW, handles[0], STARPU_R, handles[1],
                               STARPU_EXECUTE_ON_WORKER, 1, 0),
            0);
  sidus::test::spin_until([this] { return world.uploads != 0; });
  EXPECT_EQ(starpu_task_insert(&clearing, STARPU_W, handles[2], STARPU_EXECUTE_ON_WORKER, 1, 0), 0);
  sidus::test::spin_until([this] { return world.kernels_enqueued == 1; });
  world.frozen = false;
}

TEST_F(cuda_workers, all_contribute_to_a_reduction) {
  starpu_data_set_reduction_methods(handles[0], &folding, &clearing);
  for (int step = 0; step != 10 * device_workers; ++step) {
    expected[0] += expected[1];
    ASSERT_EQ(starpu_task_insert(&contributing, STARPU_REDUX, handles[0], STARPU_R, handles[1],
                                 STARPU_EXECUTE_ON_WORKER, step % device_workers, 0),
              0);
  }
}

/// The fixture's devices, with a thread for each worker whatever the environment says.
class cuda_worker_threads : public cuda_workers {
 protected:
  cuda_worker_threads() {
    rt = sidus::test::simulate(world,
                               {.cpu_workers = 1, .device_streams = workers_on_each, .stream_threads = true});
    arrivals = 0;
  }

  /// Each kernel returns only when one is running on every worker of the first device.
  static void meet(void** /*buffers*/, void* /*argument*/) {
    const int round = arrivals++ / workers_on_each;
    sidus::test::spin_until([&] { return arrivals >= (round + 1) * workers_on_each; });
  }

  static inline std::atomic<int> arrivals;
};

TEST_F(cuda_worker_threads, kernels_on_the_workers_of_one_device_may_wait_for_each_other) {
  constexpr int rounds = 6;
  for (const bool has_tags : {false, true}) {
    for (const int flags : {0, STARPU_CUDA_ASYNC}) {
      starpu_codelet meeting = asynchronous_codelet(&meet, 0);
      meeting.cuda_flags[0] = static_cast<char>(flags);
      // All of one worker's tasks come before the next worker's first.
      for (int step = 0; step != rounds * workers_on_each; ++step) {
        starpu_task* task = starpu_task_create();
        task->cl = &meeting;
        task->execute_on_a_specific_worker = 1;
        task->workerid = static_cast<unsigned>(step / rounds);
        task->use_tag = has_tags ? 1 : 0;
        task->tag_id = 100 * static_cast<starpu_tag_t>(flags) + static_cast<starpu_tag_t>(step);
        ASSERT_EQ(starpu_task_submit(task), 0);
      }
      starpu_task_wait_for_all();
    }
  }
  EXPECT_EQ(arrivals, 4 * rounds * workers_on_each);
}

TEST_F(cuda_worker_threads, unfinished_work_on_one_worker_leaves_room_for_the_others) {
  starpu_codelet arriving =
      asynchronous_codelet([](void** /*buffers*/, void* /*argument*/) { ++arrivals; }, 0);
  arriving.name = "long";
  sidus::detail::capi::running->runtime->scheduling().places().record_time(
      "long", sidus::detail::memory_id{1}, 0, std::chrono::milliseconds(10));
  world.frozen = true;
  constexpr int enough_to_fill_the_device = 2 * workers_on_each;
  for (int step = 0; step != enough_to_fill_the_device; ++step)
    EXPECT_EQ(starpu_task_insert(&arriving, STARPU_EXECUTE_ON_WORKER, 0, 0), 0);
  sidus::test::spin_until([] { return arrivals == enough_to_fill_the_device; });
  EXPECT_EQ(starpu_task_insert(&arriving, STARPU_EXECUTE_ON_WORKER, 1, 0), 0);
  sidus::test::spin_until([] { return arrivals > enough_to_fill_the_device; });
  world.frozen = false;
  starpu_task_wait_for_all();
  EXPECT_EQ(arrivals, enough_to_fill_the_device + 1);
}

TEST_F(cuda_worker_threads, the_first_worker_takes_tasks_that_are_not_pinned) {
  static sidus::test::gate released;
  static std::atomic<int> ran_on;
  starpu_codelet holding = asynchronous_codelet(
      [](void** /*buffers*/, void* /*argument*/) {
        ++arrivals;
        released.pass();
      },
      0);
  starpu_codelet releasing = asynchronous_codelet(
      [](void** /*buffers*/, void* /*argument*/) {
        ran_on = starpu_worker_get_id();
        released.open();
      },
      0);
  for (int worker = 0; worker != device_workers; ++worker) {
    if (worker % workers_on_each == 0) continue;
    ASSERT_EQ(starpu_task_insert(&holding, STARPU_EXECUTE_ON_WORKER, worker, 0), 0);
    sidus::test::spin_until([&] { return arrivals == worker - worker / workers_on_each; });
  }
  ASSERT_EQ(starpu_task_insert(&releasing, 0), 0);
  starpu_task_wait_for_all();
  EXPECT_EQ(ran_on % workers_on_each, 0);
}

TEST_F(cuda_worker_threads, a_callback_runs_on_the_thread_of_its_kernel_and_as_its_worker) {
  struct call {
    int worker;
    std::thread::id thread;
  };
  starpu_codelet noting = asynchronous_codelet(
      [](void** /*buffers*/, void* seen) {
        *static_cast<call*>(seen) = {starpu_worker_get_id(), std::this_thread::get_id()};
      },
      0);
  std::array<call, 120> calls{};
  for (unsigned step = 0; call & seen : calls) {
    starpu_task* task = starpu_task_create();
    task->cl = &noting;
    task->cl_arg = task->callback_arg = &seen;
    task->execute_on_a_specific_worker = step % 2;
    task->workerid = step++ / 2 % device_workers;
    task->callback_func = [](void* noted) {
      EXPECT_EQ(static_cast<call*>(noted)->worker, starpu_worker_get_id());
      EXPECT_EQ(static_cast<call*>(noted)->thread, std::this_thread::get_id());
      ++arrivals;
    };
    ASSERT_EQ(starpu_task_submit(task), 0);
  }
  starpu_task_wait_for_all();
  EXPECT_EQ(arrivals, calls.size());
}

TEST_F(cuda_worker_threads, a_blocking_kernel_may_wait_for_the_callback_of_the_one_before_it) {
  starpu_codelet empty = asynchronous_codelet([](void** /*buffers*/, void* /*argument*/) {}, 0);
  starpu_codelet waiting = asynchronous_codelet(
      [](void** /*buffers*/, void* /*argument*/) { sidus::test::spin_until([] { return arrivals != 0; }); },
      0);
  waiting.cuda_flags[0] = 0;
  void (*const callback)(void*) = [](void* /*argument*/) { ++arrivals; };
  world.frozen = true;
  ASSERT_EQ(starpu_task_insert(&empty, STARPU_EXECUTE_ON_WORKER, 0, STARPU_CALLBACK, callback, 0), 0);
  sidus::test::spin_until([this] { return world.polls != 0; });
  ASSERT_EQ(starpu_task_insert(&waiting, STARPU_EXECUTE_ON_WORKER, 0, 0), 0);
  sidus::test::spin_until([this, before = world.polls.load()] { return world.polls > before + 10; });
  world.frozen = false;
  starpu_task_wait_for_all();
  EXPECT_EQ(arrivals, 1);
}

/// Runs three short kernels in a chain on a device that has fences, and returns how many it used.
int fences_in_a_chain(std::optional<bool> run_ahead) {
  sidus::test::simulation world{.has_fences = true};
  const auto rt = sidus::test::simulate(world, {.cpu_workers = 1, .async_run_ahead = run_ahead});
  const sidus::starpu::scope c_api(*rt);
  unsigned count = 0;
  starpu_data_handle_t handle = nullptr;
  starpu_variable_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(&count),
                                sizeof count);
  starpu_codelet counting = asynchronous_codelet(
      [](void** buffers, void* /*argument*/) {
        local_queue().enqueue([to = number_in(buffers[0])] { ++*to; });
      },
      1);
  counting.name = "count";
  sidus::detail::capi::running->runtime->scheduling().places().record_time(
      "count", sidus::detail::memory_id{1}, sizeof count, std::chrono::microseconds(1));
  world.kernels_frozen = true;
  for (int step = 0; step != 3; ++step) EXPECT_EQ(starpu_task_insert(&counting, STARPU_RW, handle, 0), 0);
  sidus::test::spin_until([&] { return world.kernels_enqueued == (run_ahead == false ? 1 : 3); });
  world.kernels_frozen = false;
  starpu_data_unregister(handle);
  EXPECT_EQ(count, 3);
  return world.fences;
}

TEST(fences, let_a_chain_of_short_kernels_run_ahead) { EXPECT_EQ(fences_in_a_chain(std::nullopt), 2); }

TEST(fences, are_not_used_if_the_program_says_whether_its_kernels_may_run_ahead) {
  EXPECT_EQ(fences_in_a_chain(true), 0);
  EXPECT_EQ(fences_in_a_chain(false), 0);
}

}  // namespace
