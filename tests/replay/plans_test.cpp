// How a round is cut into runs and lanes.

#include "replay/lane_plan.hpp"
#include "replay/run_plan.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using detail::mode;
using step_groups = std::vector<std::vector<std::size_t>>;

class Plans : public testing::Test {
 protected:
  Plans() {
    for (int count = 0; count != 16; ++count) handles_.push_back(rt_.vector<char>("h", 1024));
  }
  std::span<const detail::use> uses(std::initializer_list<std::pair<std::size_t, mode>> named) {
    std::vector<detail::use>& made = lists_.emplace_back();
    for (const auto& [index, how] : named) made.push_back({detail::door::inside(handles_[index]), how});
    return made;
  }
  std::vector<detail::lane_candidate> stencil(float cost_ns) {
    std::vector<detail::lane_candidate> steps;
    for (const std::size_t from : {0U, 8U}) {
      for (std::size_t cell = 0; cell != 8; ++cell) {
        steps.push_back({uses({{8 - from + cell, mode::write},
                               {from + (cell + 7) % 8, mode::read},
                               {from + (cell + 1) % 8, mode::read}}),
                         cost_ns});
      }
    }
    return steps;
  }

 private:
  runtime rt_{cpus(1)};
  std::vector<handle<char, 1>> handles_;
  std::vector<std::vector<detail::use>> lists_;
};

TEST_F(Plans, ARunGoesPastWhatDoesNotConflictWithIt) {
  const std::vector<detail::run_candidate> steps{
      {uses({{0, mode::write}}), 1}, {uses({{1, mode::write}})},
      {uses({{2, mode::write}}), 2}, {uses({{0, mode::read}, {3, mode::write}}), 1},
      {uses({{3, mode::read}})},     {uses({{2, mode::read_write}}), 2}};
  EXPECT_EQ(detail::plan_runs(steps), (step_groups{{1}, {0, 3}, {4}, {2, 5}}));
}

TEST_F(Plans, TasksThatNeedNothingFromOutsideGetARunOfTheirOwn) {
  const std::vector<detail::run_candidate> steps{{uses({{9, mode::write}})},
                                                 {uses({{0, mode::write}}), 1},
                                                 {uses({{1, mode::write}}), 1},
                                                 {uses({{9, mode::read}, {2, mode::write}}), 1},
                                                 {uses({{3, mode::write}}), 1}};
  EXPECT_EQ(detail::plan_runs(steps), (step_groups{{0}, {1, 2}, {3, 4}}));
}

TEST_F(Plans, ARunTakesOnlyTheDiscardsBeforeFreshValuesAndOnlyWhatFits) {
  const std::size_t room = 2 * detail::buffer_pool::rounded(1024);
  const std::vector<detail::run_candidate> steps{{.uses = uses({{0, mode::write}}), .is_discard = true},
                                                 {.uses = uses({{5, mode::write}}), .is_discard = true},
                                                 {uses({{1, mode::write}}), 1, room},
                                                 {uses({{0, mode::reduce}}), 1, room},
                                                 {uses({{2, mode::write}}), 1, room}};
  EXPECT_EQ(detail::plan_runs(steps), (step_groups{{1}, {2, 0, 3}, {4}}));
}

TEST_F(Plans, NeighboursInAStencilShareALaneAndWaitOnlyForTheNextLanes) {
  const detail::lane_plan plan = detail::share_among_lanes(stencil(1000), 4);
  ASSERT_EQ(plan.lanes.size(), 4U);
  std::vector<std::size_t> steps;
  for (const detail::lane_plan::slot& each : plan.lanes[1]) {
    steps.push_back(each.step);
    for (const detail::lane_plan::need& need : each.needs) EXPECT_THAT(need.lane, testing::AnyOf(0U, 2U));
  }
  EXPECT_EQ(steps, (std::vector<std::size_t>{2, 3, 10, 11}));
}

TEST_F(Plans, ALaneWorksOnWhatNeedsNoMessageBeforeItWaitsForOne) {
  const std::vector<detail::lane_candidate> steps{{uses({{9, mode::write}}), 0, true},
                                                  {uses({{9, mode::read}, {0, mode::write}})},
                                                  {uses({{1, mode::write}})},
                                                  {uses({{1, mode::read}}), 0, true},
                                                  {uses({{1, mode::read}, {2, mode::write}})}};
  const detail::lane_plan plan = detail::share_among_lanes(steps, 1);
  std::vector<std::size_t> order;
  for (const detail::lane_plan::slot& each : plan.lanes.at(0)) order.push_back(each.step);
  EXPECT_EQ(order, (std::vector<std::size_t>{2, 3, 0, 1, 4}));
}

TEST_F(Plans, MessagesGainNothingFromMoreLanes) {
  const auto round_of = [&](float task_ns) {
    std::vector<detail::lane_candidate> steps;
    for (std::size_t cell = 0; cell != 4; ++cell) {
      steps.push_back({uses({{cell, mode::write}}), task_ns});
      steps.push_back({uses({{cell, mode::read}}), 300, true});
    }
    return steps;
  };
  EXPECT_EQ(detail::plan_lanes(round_of(10), 4).value().lanes.size(), 1U);
  EXPECT_EQ(detail::plan_lanes(round_of(5000), 4).value().lanes.size(), 4U);
}

TEST_F(Plans, LanesAreForShortTasksAndAsManyAsPay) {
  EXPECT_EQ(detail::plan_lanes(stencil(2000), 8).value().lanes.size(), 8U);
  EXPECT_FALSE(detail::plan_lanes(stencil(1e6), 8));
  const std::vector<detail::lane_candidate> chain(5, {uses({{0, mode::read_write}}), 100});
  EXPECT_EQ(detail::plan_lanes(chain, 8).value().lanes.size(), 1U);
}

}  // namespace
}  // namespace sidus::test
