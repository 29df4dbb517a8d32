// Runs the MPI tests on every rank. usage: mpi_tests multiple|serialized|funneled|single

#include <gtest/gtest.h>

#include <map>
#include <string>

#include <sidus/mpi.hpp>

namespace {

/// A rank that has failed may leave the others waiting for it.
class abort_on_failure final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    std::fflush(stdout);
    if (test.result()->Failed()) MPI_Abort(MPI_COMM_WORLD, 1);
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::map<std::string, int> levels{{"multiple", MPI_THREAD_MULTIPLE},
                                          {"serialized", MPI_THREAD_SERIALIZED},
                                          {"funneled", MPI_THREAD_FUNNELED},
                                          {"single", MPI_THREAD_SINGLE}};
  int level = 0;
  MPI_Init_thread(&argc, &argv, levels.at(argc > 1 ? argv[1] : "multiple"), &level);
  int seed = GTEST_FLAG_GET(random_seed) != 0 ? GTEST_FLAG_GET(random_seed)
                                              : 1 + static_cast<int>(std::time(nullptr) % 99'999);
  MPI_Bcast(&seed, 1, MPI_INT, 0, MPI_COMM_WORLD);
  GTEST_FLAG_SET(random_seed, seed);
  testing::UnitTest::GetInstance()->listeners().Append(new abort_on_failure);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
