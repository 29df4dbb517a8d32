#include <numeric>
#include <optional>

#include <sidus/starpu.hpp>

#include "resident/fixture.hpp"
#include "starpu/core/session.hpp"

namespace sidus::test {
namespace {

constexpr std::uint32_t rows = 32;
constexpr std::uint32_t columns = 16;
constexpr std::size_t c_matrix_bytes = std::size_t{rows} * columns * sizeof(word);

/// out = (out * keep + a) * 31 + a * 7 + position, on matrices.
void blend_buffers(void* out, void* a, word keep) {
  void* const queue = detail::capi::worker_at(starpu_worker_get_id()).queue;
  const std::size_t count = std::size_t{STARPU_MATRIX_GET_NX(out)} * STARPU_MATRIX_GET_NY(out);
  const auto words = [](void* buffer) {
    return reinterpret_cast<word*>(STARPU_MATRIX_GET_DEV_HANDLE(buffer));
  };
  if (starpu_worker_get_type(starpu_worker_get_id()) == STARPU_CUDA_WORKER)
    return blend_on_cuda(*static_cast<cuda_queue*>(queue), {words(out), words(a), words(a), count, keep, 0});
  const auto seen = [&](void* buffer) { return opencl_view<word, 0>({words(buffer)}); };
  static_cast<opencl_queue*>(queue)->launch(blend_program(), "blend", count, seen(out), seen(a), seen(a),
                                            keep, word{0});
}

class CPrograms : public on_one_device {
 protected:
  void SetUp() override {
    on_one_device::SetUp();
    if (IsSkipped()) return;
    c_api.emplace(*rt);
    starpu_matrix_data_register(&whole, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(numbers.data()),
                                rows, rows, columns, sizeof(word));
  }
  void TearDown() override {
    if (whole != nullptr) starpu_data_unregister(whole);
    c_api.reset();
    on_one_device::TearDown();
  }

  static starpu_codelet codelet_of(starpu_cuda_func_t kernel, int buffers, char flags = STARPU_CUDA_ASYNC) {
    starpu_codelet made{};
    made.cuda_funcs[0] = made.opencl_funcs[0] = kernel;
    made.cuda_flags[0] = made.opencl_flags[0] = flags;
    made.nbuffers = buffers;
    return made;
  }
  void scramble(starpu_data_handle_t part) {
    ASSERT_EQ(starpu_task_insert(&scrambling, STARPU_RW, part, 0), 0);
  }
  /// The same, for a box of `expected`.
  void expect_scrambled(std::size_t first_row, std::size_t height, std::size_t first_column,
                        std::size_t width) {
    for (std::size_t at = 0; at != height * width; ++at) {
      word& each = expected[first_row + at % height + (first_column + at / height) * rows];
      each = each * 69 + static_cast<word>(at);
    }
  }
  template <std::size_t Count>
  std::array<starpu_data_handle_t, Count> plan(decltype(starpu_data_filter::filter_func) function) {
    starpu_data_filter filter{};
    filter.filter_func = function;
    filter.nchildren = Count;
    if (function == &starpu_matrix_filter_block_shadow) filter.filter_arg_ptr = reinterpret_cast<void*>(2);
    std::array<starpu_data_handle_t, Count> children{};
    starpu_data_partition_plan(whole, &filter, children.data());
    return children;
  }
  void expect_result() {
    starpu_data_acquire(whole, STARPU_R);
    EXPECT_EQ(numbers, expected);
    starpu_data_release(whole);
  }

  std::optional<starpu::scope> c_api;
  std::vector<word> numbers = std::vector<word>(std::size_t{rows} * columns, 1);
  std::vector<word> expected = numbers;
  starpu_data_handle_t whole = nullptr;
  starpu_codelet scrambling =
      codelet_of([](void** buffers, void* /*argument*/) { blend_buffers(buffers[0], buffers[0], 1); }, 1);
};

TEST_P(CPrograms, SwitchPlannedViewsOnTheDevice) {
  auto by_rows = plan<4>(&starpu_matrix_filter_block);
  auto by_columns = plan<2>(&starpu_matrix_filter_vertical_block);
  for (int round = 0; round != 3; ++round) {
    for (std::size_t k = 0; k != 4; ++k) scramble(by_rows[k]), expect_scrambled(k * 8, 8, 0, columns);
    for (std::size_t k = 0; k != 2; ++k) scramble(by_columns[k]), expect_scrambled(0, rows, k * 8, 8);
    scramble(whole), expect_scrambled(0, rows, 0, columns);
  }
  starpu_data_partition_clean(whole, 4, by_rows.data());
  starpu_data_partition_clean(whole, 2, by_columns.data());
  expect_result();
  EXPECT_EQ(uploaded() + downloaded(), 2 * c_matrix_bytes);
}

TEST_P(CPrograms, UnpartitionOnTheNodeThatTheyName) {
  starpu_data_filter halves{};
  halves.filter_func = &starpu_matrix_filter_block;
  halves.nchildren = 2;
  scramble(whole), expect_scrambled(0, rows, 0, columns);
  starpu_data_partition(whole, &halves);
  scramble(starpu_data_get_child(whole, 1)), expect_scrambled(16, 16, 0, columns);
  starpu_data_unpartition(whole, 1);
  EXPECT_EQ(downloaded(), 0);

  starpu_data_partition(whole, &halves);
  starpu_data_unpartition(whole, STARPU_MAIN_RAM);
  EXPECT_EQ(numbers, expected);
}

TEST_P(CPrograms, KeepWhatOverlappingChildrenLeaveOut) {
  auto shadowed = plan<2>(&starpu_matrix_filter_block_shadow);
  scramble(whole), expect_scrambled(0, rows, 0, columns);
  scramble(shadowed[0]), expect_scrambled(0, 18, 0, columns);
  scramble(whole), expect_scrambled(0, rows, 0, columns);
  starpu_data_partition_clean(whole, 2, shadowed.data());
  expect_result();
}

TEST_P(CPrograms, StartAndFoldReductionsOnTheDevice) {
  starpu_data_handle_t zeros = nullptr;
  const std::vector<word> no_numbers(numbers.size());
  starpu_matrix_data_register(&zeros, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(no_numbers.data()),
                              rows, rows, columns, sizeof(word));
  // The init codelet needs zeros on the device, and can name only its own buffer.
  static starpu_matrix_interface zeros_on_device;
  starpu_data_acquire_on_node(zeros, 1, STARPU_R);
  zeros_on_device = *static_cast<starpu_matrix_interface*>(starpu_data_get_interface_on_node(zeros, 1));
  starpu_data_release_on_node(zeros, 1);

  for (const int flags : {0, STARPU_CUDA_ASYNC, STARPU_CUDA_ASYNC | SIDUS_RUN_AHEAD}) {
    const auto flagged = static_cast<char>(flags);
    starpu_codelet starting =
        codelet_of([](void** buffers, void* /*argument*/) { blend_buffers(buffers[0], &zeros_on_device, 0); },
                   1, flagged);
    const auto add = [](void** buffers, void* /*argument*/) { blend_buffers(buffers[0], buffers[1], 2); };
    starpu_codelet folding = codelet_of(add, 2, flagged);
    starpu_codelet contributing = codelet_of(add, 2, flagged);
    starpu_data_set_reduction_methods(whole, &folding, &starting);
    const std::uint64_t before = downloaded();
    starpu_data_deinitialize_submit(whole);
    for (int round = 0; round != 2; ++round) {
      for (int part = 0; part != 3; ++part)
        ASSERT_EQ(starpu_task_insert(&contributing, STARPU_REDUX, whole, STARPU_R, zeros, 0), 0);
      // The start and each contribution add an element's position.
      for (word at = 0; at != expected.size(); ++at)
        expected[at] = round == 0 ? 4 * at : expected[at] + 38 * 4 * at + at;
      scramble(whole), expect_scrambled(0, rows, 0, columns);
    }
    expect_result();
    EXPECT_EQ(downloaded() - before, c_matrix_bytes);
    starpu_data_set_reduction_methods(whole, nullptr, nullptr);
    starpu_task_wait_for_all();
  }
  starpu_data_unregister(zeros);
}

INSTANTIATE_TEST_SUITE_P(, CPrograms, one_device_machines(), testing::PrintToStringParamName());

}  // namespace
}  // namespace sidus::test
