// A scheduling policy of the program's own: a worker gets the longest task that it can run. Sidus learns the
// lengths as the program runs.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

#include <sidus/policy.hpp>
#include <sidus/sidus.hpp>

namespace {

// Sidus calls a policy under a lock, so it needs none of its own.
class longest_first final : public sidus::scheduling_policy {
 public:
  void push(const sidus::ready_task& task) override { waiting_.push_back(task); }

  std::optional<sidus::ready_task> pop(sidus::worker asking) override {
    const auto length = [&](const sidus::ready_task& task) {
      // A task that has never been timed may be the longest of all.
      using std::chrono::nanoseconds;
      return task.can_run_on(asking) ? task.expected_time_on(asking).value_or(nanoseconds::max())
                                     : nanoseconds::min();
    };
    const auto longest = std::ranges::max_element(waiting_, {}, length);
    if (longest == waiting_.end() || !longest->can_run_on(asking)) return std::nullopt;
    sidus::ready_task chosen = *longest;
    waiting_.erase(longest);
    ++scheduled;
    return chosen;
  }

  int scheduled = 0;

 private:
  std::vector<sidus::ready_task> waiting_;
};

void stir(std::uint64_t& state, int turns) {
  for (int turn = 0; turn != turns; ++turn) state = state * 6364136223846793005U + 1;
}

}  // namespace

int main() {
  constexpr int chains = 16;
  constexpr int steps = 20;
  const auto policy = std::make_shared<longest_first>();
  std::vector<std::uint64_t> states(chains, 1);
  std::vector<std::uint64_t> expected = states;
  {
    sidus::runtime rt({.own_policy = policy});
    std::vector<sidus::handle<std::uint64_t, 0>> handles;
    handles.reserve(chains);
    for (std::uint64_t& state : states) handles.push_back(rt.value("state", state));

    for (int step = 0; step != steps; ++step) {
      for (std::size_t chain = 0; chain != chains; ++chain) {
        const bool is_long = chain % 4 == 0;
        const int turns = is_long ? 200'000 : 2'000;
        rt.submit(is_long ? "long" : "short", read_write(handles[chain]), sidus::arguments(turns), stir);
        stir(expected[chain], turns);
      }
    }
    rt.wait();  // This is what throws if the policy has broken a rule.
  }

  const bool right = states == expected && policy->scheduled == chains * steps;
  std::printf("The policy scheduled %d tasks, and the result is %s\n", policy->scheduled,
              right ? "right" : "wrong");
  return right ? 0 : 1;
}
