// Compares random programs on Sidus with running their steps one by one.

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <sstream>
#include <stdexcept>

#ifdef HAVE_MPI
#include <sidus/mpi.hpp>
#endif

#include "random/heap.hpp"
#include "random/supervisor.hpp"
#include "random/trial.hpp"

namespace sidus::test {
namespace {

constexpr const char* usage = R"(usage: random_programs [NAME=VALUE]...
  first=SEED             the first seed; by default, a random one
  count=100              how many programs
  api=c++|c
  ranks=1                more need launcher=, such as launcher=mpirun
  threads=multiple|serialized|funneled
  devices=simulated|real real ones are those of CUDA and OpenCL, if there are any
  faults=off|on|heap     run each program again for every operation that can fail, or every operator new
  every=1                let only one in so many of those fail
  patience=60            the seconds after which a program counts as hung
  shrink=60              the seconds to spend on shrinking a failure
  here=off|on            run in this process, as under a debugger; the rest need this
  steps=I,J,...          run only these steps
  repeat=1               run each program so many times
)";

class options {
 public:
  explicit options(std::span<char*> words) {
    for (const std::string word : words) {
      const std::size_t sign = word.find('=');
      if (sign == std::string::npos || !values_.contains(word.substr(0, sign)))
        throw std::invalid_argument(word + " is not an option");
      values_[word.substr(0, sign)] = word.substr(sign + 1);
    }
  }

  [[nodiscard]] const std::string& text(const std::string& name) const { return values_.at(name); }
  [[nodiscard]] unsigned number(const std::string& name) const {
    if (text(name).empty() || text(name).find_first_not_of("0123456789") != std::string::npos)
      throw std::invalid_argument(name + " takes a number");
    return static_cast<unsigned>(std::stoul(text(name)));
  }
  /// Where the value stands among those accepted.
  [[nodiscard]] std::size_t choice(const std::string& name, const std::vector<std::string>& accepted) const {
    const auto found = std::ranges::find(accepted, text(name));
    if (found == accepted.end()) throw std::invalid_argument(name + " cannot be " + text(name));
    return static_cast<std::size_t>(found - accepted.begin());
  }
  [[nodiscard]] bool is_on(const std::string& name) const { return choice(name, {"off", "on"}) == 1; }

  [[nodiscard]] program_kind kind() const {
    if (number("ranks") == 0) throw std::invalid_argument("ranks cannot be 0");
    if (number("every") == 0) throw std::invalid_argument("every cannot be 0");
    if (text("api") == "c" && text("faults") == "on")
      throw std::invalid_argument("faults=on needs api=c++, since any failure ends a C program");
    if (text("faults") == "heap" && (number("ranks") != 1 || text("devices") != "simulated"))
      throw std::invalid_argument("faults=heap needs one rank and simulated devices, since it forks");
    return {.c_api = choice("api", {"c++", "c"}) == 1,
            .ranks = static_cast<int>(number("ranks")),
            .real_devices = choice("devices", {"simulated", "real"}) == 1,
            .faults = choice("faults", {"off", "on", "heap"}) != 0};
  }

 private:
  std::map<std::string, std::string> values_{{"first", std::to_string(std::random_device()() >> 2)},
                                             {"count", "100"},
                                             {"api", "c++"},
                                             {"ranks", "1"},
                                             {"launcher", "mpirun"},
                                             {"threads", "multiple"},
                                             {"devices", "simulated"},
                                             {"faults", "off"},
                                             {"every", "1"},
                                             {"patience", "60"},
                                             {"shrink", "60"},
                                             {"here", "off"},
                                             {"steps", "all"},
                                             {"repeat", "1"}};
};

/// The ranks, which talk only while no program is running.
class team {
 public:
  explicit team(const options& given) : size_(given.kind().ranks) {
    if (size_ == 1) return;
#ifdef HAVE_MPI
    const int levels[] = {MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, MPI_THREAD_FUNNELED};
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, levels[given.choice("threads", {"multiple", "serialized", "funneled"})],
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#else
    throw std::invalid_argument("this build has no MPI");
#endif
  }
  ~team() {
#ifdef HAVE_MPI
    if (size_ != 1) MPI_Finalize();
#endif
  }
  team(const team&) = delete;
  team& operator=(const team&) = delete;

  [[nodiscard]] bool any(bool mine) const {
#ifdef HAVE_MPI
    if (size_ != 1) MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_CXX_BOOL, MPI_LOR, MPI_COMM_WORLD);
#endif
    return mine;
  }

  int rank = 0;

 private:
  const int size_;
};

program chosen_program(const options& given, unsigned seed) {
  program whole = draw_program(seed, given.kind());
  whole.wanted.stall_timeout = given.number("patience") / 2.0;
  whole.wanted.on_stall = "abort";
  if (given.text("steps") == "all") return whole;
  const std::vector<step> all = std::exchange(whole.steps, {});
  std::istringstream list(given.text("steps"));
  for (std::string index; std::getline(list, index, ',');) whole.steps.push_back(all.at(std::stoul(index)));
  return whole;
}

void run_here(const options& given) {
  const team ranks(given);
  const own_allocations mine;
  const bool on_heap = given.text("faults") == "heap";
  coverage seen;
  // Returns whether the fault struck.
  const auto run_with = [&](const program& whole, long failing_operation, bool lasts, coverage& tally) {
    alarm(given.number("patience"));
    const bool is_mine = static_cast<int>(whole.seed % given.number("ranks")) == ranks.rank;
    fault_plan faults(is_mine ? failing_operation : 0, lasts, on_heap);
    run_trial(whole, ranks.rank, faults, tally);
    if (faults.struck() != nullptr) ++tally[std::string("faults in ") + faults.struck()];
    return ranks.any(faults.struck() != nullptr);
  };
  const auto run_once = [&](const program& whole, long failing_operation, bool lasts) {
    if (!on_heap) return run_with(whole, failing_operation, lasts, seen);
    alarm(0);
    const heap_ending ending = run_short_of_heap(
        [&] {
          coverage unseen;
          return run_with(whole, failing_operation, lasts, unseen);
        },
        whole.kind.c_api);
    if (ending == heap_ending::unharmed) return false;
    ++seen[ending == heap_ending::ended ? "ended for want of heap" : "survived the want of heap"];
    return true;
  };
  const unsigned first = given.number("first");
  for (unsigned seed = first; seed != first + given.number("count"); ++seed) {
    if (ranks.rank == 0) fmt::print("seed {}\n", seed);
    std::fflush(stdout);
    const program whole = chosen_program(given, seed);
    if (on_heap) run_with(whole, 0, false, seen);  // What is allocated once for good is then no leak.
    const long every = given.number("every");
    for (unsigned run = 0; run != given.number("repeat"); ++run) {
      for (long operation = whole.kind.faults ? 1 + seed % every : 0; run_once(whole, operation, false);
           operation += every)
        run_once(whole, operation, true);
    }
  }
  if (ranks.rank != 0) return;
  std::string summary = fmt::format("{} programs passed, from seed {}", given.number("count"), first);
  for (const auto& [what, count] : seen) summary += count != 0 ? fmt::format("; {} {}", count, what) : "";
  fmt::print("{}\n", summary);
}

bool run_elsewhere(const options& given, const std::string& self) {
  std::string command = fmt::format("'{}' here=on", self);
  if (given.kind().ranks > 1)
    command = fmt::format("{} -np {} {}", given.text("launcher"), given.number("ranks"), command);
  for (const char* name : {"api", "ranks", "threads", "devices", "faults", "every", "patience"})
    command += fmt::format(" {}={}", name, given.text(name));
  return supervise({command, given.kind(), given.number("first"), given.number("count"),
                    std::chrono::seconds(given.number("shrink"))});
}

}  // namespace
}  // namespace sidus::test

int main(int argc, char** argv) try {
  const sidus::test::options given({argv + 1, argv + argc});
  if (!given.is_on("here")) return sidus::test::run_elsewhere(given, argv[0]) ? 0 : 1;
  sidus::test::run_here(given);
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n%s", problem.what(), sidus::test::usage);
  return 2;
}

/// So that a race is blamed on the program in which it shows.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }
