// Runs the solve program as a user does. The build names the launcher, the program and the number of ranks
// in the environment.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error(fmt::format("{} is not set; use meson test", name));
  return value;
}

int ranks() { return std::stoi(setting("SOLVE_RANKS")); }

std::vector<std::string> lines_of(const std::filesystem::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

struct outcome {
  std::vector<std::string> output;
  std::vector<std::string> errors;
  /// One for each rank that ended by itself.
  std::vector<std::string> statuses;
};

class Solve : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = std::filesystem::temp_directory_path() / "solve-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
    // mpirun kills the other ranks once one has failed. Hiding the status from it shows how each one ends.
    write("rank.sh", "\"$SOLVE_PROGRAM\" \"$@\" >>output 2>>errors\necho $? >>statuses\n");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) { std::ofstream(folder_ / name) << text; }
  void write_matrix(const std::string& name, const std::string& storage, const std::string& body) {
    write(name, fmt::format("%%MatrixMarket matrix coordinate real {}\n{}", storage, body));
  }

  outcome run(const std::string& arguments) {
    return launch(fmt::format("-n {} sh rank.sh {}", ranks(), arguments));
  }
  outcome run_with_odd_last_rank(const std::string& others, const std::string& last) {
    return launch(fmt::format("-n {} sh rank.sh {} : -n 1 sh rank.sh {}", ranks() - 1, others, last));
  }

 private:
  outcome launch(const std::string& job) {
    const std::string command = fmt::format("cd '{}' && \"$SOLVE_LAUNCHER\" {}", folder_.string(), job);
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
    return {lines_of(folder_ / "output"), lines_of(folder_ / "errors"), lines_of(folder_ / "statuses")};
  }

  std::filesystem::path folder_;
};

class SolveOnUnequalRanks : public Solve {
 protected:
  void SetUp() override {
    if (ranks() == 1) GTEST_SKIP() << "one rank cannot differ from the others";
    Solve::SetUp();
  }
};

void expect_solved(const outcome& result) {
  EXPECT_THAT(result.statuses, AllOf(SizeIs(ranks()), Each("0"))) << testing::PrintToString(result.errors);
  ASSERT_THAT(result.output, Contains(StartsWith("backward error")).Times(1));
  double error = NAN;
  ASSERT_EQ(std::sscanf(result.output.back().c_str(), "backward error %lf", &error), 1);
  EXPECT_LT(error, 1e-13);
}

void expect_refused(const outcome& result, const std::string& reason) {
  EXPECT_THAT(result.statuses, AllOf(SizeIs(ranks()), Each("1")));
  EXPECT_THAT(result.errors, ElementsAre(AllOf(StartsWith("solve: "), HasSubstr(reason))));
}

int tasks_of(const outcome& result) {
  int cpu = 0;
  int gpu = 0;
  for (const std::string& line : result.output) {
    if (std::sscanf(line.c_str(), "tasks: %d on CPUs, %d on GPUs", &cpu, &gpu) == 2) return cpu + gpu;
  }
  return -1;
}

TEST_F(Solve, SolvesALaplacianWithOnlyTheTilesOfItsBand) {
  const outcome result = run("--laplacian 10000");
  expect_solved(result);
  EXPECT_THAT(result.output, Contains(StartsWith("tiles: 79 stored of 820")));
  EXPECT_EQ(tasks_of(result), 40 + 39 + 39);
}

TEST_F(Solve, SolvesADenseMatrixWithARaggedLastTile) {
  const outcome result = run("--dense 301 --tile 32");
  expect_solved(result);
  EXPECT_EQ(tasks_of(result), 10 * 11 * 12 / 6);
}

TEST_F(Solve, SolvesAFileWhoseFactorFillsIn) {
  write_matrix("a.mtx", "symmetric", "5 5 8\n1 1 9\n2 2 8\n3 3 7\n4 4 6\n5 5 5\n3 1 2\n5 1 -3\n4 3 1\n");
  const outcome result = run("a.mtx --tile 1");
  expect_solved(result);
  EXPECT_THAT(result.output, Contains(StartsWith("tiles: 10 stored of 15")));
}

TEST_F(Solve, SolvesAMatrixSmallerThanATile) { expect_solved(run("--laplacian 14")); }

TEST_F(Solve, NamesTheFirstPivotThatIsNotPositive) {
  write_matrix("a.mtx", "symmetric", "6 6 8\n1 1 1\n2 2 1\n3 3 1\n4 4 1\n5 5 -1\n6 6 1\n4 1 2\n6 4 1\n");
  const outcome result = run("a.mtx --tile 2");
  expect_refused(result, "not positive definite: the pivot in row 4");
  EXPECT_THAT(result.output, Not(Contains(StartsWith("backward error"))));
}

TEST_F(Solve, FailsItsOwnCheckWhenTheNumbersOverflow) {
  write_matrix("a.mtx", "symmetric", "2 2 3\n1 1 1.7e308\n2 1 1.6e308\n2 2 1.7e308\n");
  expect_refused(run("a.mtx"), "the solution is wrong");
}

TEST_F(Solve, RefusesAMatrixThatIsNotSymmetric) {
  write_matrix("a.mtx", "general", "2 2 4\n1 1 4\n2 1 1\n1 2 2\n2 2 4\n");
  expect_refused(run("a.mtx"), "a.mtx: the matrix is not symmetric: A(2,1) = 1");
}

TEST_F(Solve, RefusesAMalformedFile) {
  write_matrix("a.mtx", "symmetric", "1 1 1\n1 1 one\n");
  expect_refused(run("a.mtx"), "a.mtx: line 3: \"one\"");
}

TEST_F(Solve, RefusesAnOrderThatNoMachineHolds) {
  write_matrix("a.mtx", "symmetric", "1000000000000000 1000000000000000 1\n1 1 1\n");
  expect_refused(run("a.mtx"), "too large");
}

TEST_F(Solve, KeepsToTheCpusWhenAsked) {
  const outcome result = run("--dense 600 --only cpu");
  expect_solved(result);
  EXPECT_THAT(result.output, Contains(testing::EndsWith(", 0 on GPUs")));
}

TEST_F(Solve, RefusesABadCommandLine) { expect_refused(run("--dense 10 --tiles 5"), "--tiles"); }

TEST_F(Solve, PrintsItsHelpOnce) {
  const outcome result = run("--help");
  EXPECT_THAT(result.statuses, AllOf(SizeIs(ranks()), Each("0")));
  EXPECT_THAT(result.output, Contains(StartsWith("Usage:")).Times(1));
  EXPECT_THAT(result.errors, IsEmpty());
}

TEST_F(SolveOnUnequalRanks, NamesTheRankThatCannotReadTheFile) {
  write_matrix("a.mtx", "symmetric", "1 1 1\n1 1 1\n");
  expect_refused(run_with_odd_last_rank("a.mtx", "absent.mtx"),
                 fmt::format("rank {}: absent.mtx: cannot read the file", ranks() - 1));
}

TEST_F(SolveOnUnequalRanks, RefusesCopiesOfAFileThatDiffer) {
  write_matrix("a.mtx", "symmetric", "1 1 1\n1 1 1\n");
  write_matrix("stale.mtx", "symmetric", "1 1 1\n1 1 2\n");
  expect_refused(run_with_odd_last_rank("a.mtx", "stale.mtx"), "different problems");
}

}  // namespace
