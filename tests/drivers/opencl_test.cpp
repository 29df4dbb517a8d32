#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/helpers.hpp"
#include "support/machines.hpp"

namespace sidus::test {
namespace {

class OpenCl : public on_machine {
 protected:
  /// Runs one launch on a 4 by 3 matrix, and returns its last element.
  template <class Launch>
  int last_element(Launch launch) {
    const auto a = rt->matrix<int>("A", 4, 3);
    rt->submit("launch", write(a), on_opencl(launch));
    return rt->acquire(read(a))(3, 2);
  }

  const opencl_program fill = opencl_program::from_string(
      "kernel void fill(global int* a, int value) { a[get_global_id(0)] = value; }");
};

TEST_P(OpenCl, BuildsAFileWithOptionsAndLaunchesInTwoDimensions) {
  const auto path =
      std::filesystem::temp_directory_path() / ("sidus-test-" + std::to_string(getpid()) + ".cl");
  std::ofstream(path) << "kernel void mark(global int* a, ulong ld) {\r\n"
                         "  a[get_global_id(0) + ld * get_global_id(1)] = BASE + get_local_size(0);\r\n}";
  const auto program = opencl_program::from_file(path, "-DBASE=40");
  std::filesystem::remove(path);
  EXPECT_EQ(last_element([&](opencl_queue& queue, opencl_view<int, 2> a) {
              queue.launch(program, "mark", opencl_range(a.rows(), a.columns()).in_groups(2), a,
                           std::uint64_t{a.ld()});
            }),
            42);
}

TEST_P(OpenCl, AFailedBuildGivesItsLog) {
  const auto broken =
      opencl_program::from_string("kernel void f(global int* a) { a[0] = undeclared_thing; }");
  EXPECT_THAT([&] { last_element([&](opencl_queue& queue, auto a) { queue.launch(broken, "f", 1, a); }); },
              throws<task_error>("does not build", "undeclared_thing"));
}

TEST_P(OpenCl, AWrongNameOrWrongArgumentsAreExplained) {
  EXPECT_EQ(last_element([&](opencl_queue& queue, auto a) { queue.launch(fill, "fill", a.size(), a, 7); }),
            7);
  EXPECT_THAT([&] { last_element([&](opencl_queue& queue, auto a) { queue.launch(fill, "fil", 1, a, 7); }); },
              throws<task_error>("no kernel \"fil\""));
  EXPECT_THAT([&] { last_element([&](opencl_queue& queue, auto a) { queue.launch(fill, "fill", 1, a); }); },
              throws<task_error>("takes 2 arguments, but was given 1"));
  EXPECT_THAT(
      [&] { last_element([&](opencl_queue& queue, auto a) { queue.launch(fill, "fill", 1, a, 7.0); }); },
      throws<task_error>("argument 1 of kernel \"fill\""));
}

TEST_P(OpenCl, LeavesTheProgramsSignalHandlersAlone) {
  struct sigaction now {};
  sigaction(SIGUSR2, nullptr, &now);
  EXPECT_EQ(now.sa_handler, SIG_DFL);
}

INSTANTIATE_TEST_SUITE_P(, OpenCl, testing::Values(machine{"opencl", {bodies::opencl}}),
                         testing::PrintToStringParamName());

TEST(OpenClProgram, AFileThatCannotBeReadIsNamed) {
  EXPECT_THAT([] { return opencl_program::from_file("/no/such.cl"); }, throws("/no/such.cl", "No such file"));
  EXPECT_THAT([] { return opencl_program::from_file("/"); }, throws("directory"));
}

}  // namespace
}  // namespace sidus::test
