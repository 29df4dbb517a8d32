// C and C++ code on one runtime, with shared handles.

#include <gmock/gmock.h>
#include <starpu.h>

#include <array>
#include <vector>

#include <sidus/policy.hpp>
#include <sidus/sidus.hpp>
#include <sidus/starpu.hpp>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void triple_vector(void** buffers, void* /*argument*/) {
  auto* numbers = reinterpret_cast<int*>(STARPU_VECTOR_GET_PTR(buffers[0]));
  for (unsigned index = 0; index != STARPU_VECTOR_GET_NX(buffers[0]); ++index) numbers[index] *= 3;
}

void triple_in_c(starpu_data_handle_t handle) {
  static starpu_codelet codelet = [] {
    starpu_codelet made{};
    made.cpu_funcs[0] = &triple_vector;
    made.nbuffers = 1;
    made.modes[0] = STARPU_RW;
    return made;
  }();
  ASSERT_EQ(starpu_task_insert(&codelet, STARPU_RW, handle, 0), 0);
}

constexpr auto add_one = [](sidus::view<int> numbers) {
  for (std::size_t index = 0; index != numbers.size(); ++index) ++numbers[index];
};

TEST(bridge, cpp_tasks_use_a_c_handle) {
  EXPECT_THROW((void)sidus::starpu::current_runtime(), sidus::error);
  ASSERT_EQ(starpu_init(nullptr), 0);
  std::array numbers{1, 2};
  starpu_data_handle_t handle = nullptr;
  starpu_vector_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(numbers.data()), 2,
                              sizeof(int));
  const sidus::starpu::handle_ref<int> shared(handle);
  for (int round = 0; round != 2; ++round) {
    sidus::starpu::current_runtime().submit("add", sidus::read_write(shared), sidus::on_cpu(add_one));
    triple_in_c(handle);
  }
  EXPECT_THAT([&] { sidus::starpu::handle_ref<double>{handle}; },
              ThrowsMessage<sidus::error>(HasSubstr("elements of 4 bytes")));
  starpu_data_unregister(handle);
  starpu_shutdown();
  EXPECT_THAT(numbers, ElementsAre(21, 30));
}

TEST(bridge, a_cpp_matrix_keeps_its_leading_dimension_in_c) {
  sidus::runtime runtime({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 0});
  std::array<int, 10> cells{};
  auto matrix = runtime.matrix("matrix", cells.data(), 3, 2, 5);
  const sidus::starpu::scope c_api(runtime);
  EXPECT_EQ(starpu_matrix_get_local_ld(sidus::starpu::c_handle(matrix)), 5);
}

TEST(bridge, c_tasks_use_a_cpp_runtime_and_handle) {
  sidus::runtime runtime({.cpu_workers = 2, .cuda_devices = 0, .opencl_devices = 0});
  auto numbers = runtime.vector<int>("numbers", 2);
  runtime.submit("fill", sidus::write(numbers),
                 sidus::on_cpu([](sidus::view<int> fresh) { fresh[0] = 1, fresh[1] = 2; }));
  {
    const sidus::starpu::scope c_api(runtime);
    EXPECT_EQ(starpu_worker_get_count(), 2);
    triple_in_c(sidus::starpu::c_handle(numbers));
    runtime.submit("add", sidus::read_write(numbers), sidus::on_cpu(add_one));
    triple_in_c(sidus::starpu::c_handle(numbers));
  }
  const auto result = runtime.acquire(sidus::read(numbers));
  EXPECT_EQ(result[0], 12);
  EXPECT_EQ(result[1], 21);
}

struct newest_first final : sidus::scheduling_policy {
  void push(const sidus::ready_task& task) override { waiting.push_back(task); }
  std::optional<sidus::ready_task> pop(sidus::worker asking) override {
    if (waiting.empty() || !waiting.back().can_run_on(asking)) return std::nullopt;
    sidus::ready_task newest = waiting.back();
    waiting.pop_back();
    ++given;
    return newest;
  }

  std::vector<sidus::ready_task> waiting;
  int given = 0;
};

TEST(bridge, a_task_goes_through_a_c_policy_and_then_a_cpp_one) {
  static starpu_sched_policy* const predefined = starpu_sched_get_predefined_policies()[0];
  static std::atomic<int> pushed;
  pushed = 0;
  starpu_sched_policy counting = *predefined;
  counting.push_task = [](starpu_task* task) { return ++pushed, predefined->push_task(task); };
  const auto cpp_policy = std::make_shared<newest_first>();
  sidus::settings wanted{.cpu_workers = 2, .cuda_devices = 0, .opencl_devices = 0};
  wanted.own_policy = cpp_policy;
  sidus::runtime runtime(wanted);
  std::array numbers{1};
  const sidus::starpu::scope c_api(runtime);
  unsigned context =
      starpu_sched_ctx_create(nullptr, -1, "counting", STARPU_SCHED_CTX_POLICY_STRUCT, &counting, 0);
  starpu_sched_ctx_set_context(&context);
  starpu_data_handle_t handle = nullptr;
  starpu_vector_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(numbers.data()), 1,
                              sizeof(int));
  for (int round = 0; round != 4; ++round) triple_in_c(handle);
  starpu_data_unregister(handle);
  starpu_sched_ctx_delete(context);
  EXPECT_EQ(numbers[0], 81);
  EXPECT_EQ(pushed, 4);
  EXPECT_GE(cpp_policy->given, 4);
}

}  // namespace
