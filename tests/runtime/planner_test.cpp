// The planner's decisions, read from a sink that only writes them down. There is no runtime, and no thread.

#include "plan/planner.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <list>
#include <string>

#include "plan/holes.hpp"

namespace sidus::detail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

struct noted_reduction final : open_reduction {
  noted_reduction(const reduction_rule& chosen, data& stand_in) : how(chosen), token(stand_in) {}
  [[nodiscard]] const reduction_rule& rule() const override { return how; }
  [[nodiscard]] node_access next_contribution() override { return {&token, mode::reduce}; }

  const reduction_rule& how;
  data& token;
};

/// Each step becomes a line such as "open a:r a[0]:w a[1]:w".
struct noting_sink final : plan_sink {
  void add(const plan_step& step) override {
    constexpr std::array actions{"fence", "open", "close", "change", "discard", "free"};
    constexpr std::array modes{"", "r", "w", "rw"};
    std::string line = actions.at(static_cast<std::size_t>(step.what));
    for (const use& each : step.uses)
      line += fmt::format(" {}:{}", each.target->name, modes.at(static_cast<std::size_t>(each.how)));
    lines.push_back(line);
  }
  std::unique_ptr<open_reduction> begin_reduction(data& target, const reduction_rule& rule) override {
    lines.push_back("begin reduction " + target.name);
    return std::make_unique<noted_reduction>(rule, token);
  }
  void end_reduction(std::unique_ptr<open_reduction> /*group*/, data& target) override {
    lines.push_back("fold " + target.name);
  }
  void prepare_for_views(data& /*parent*/, std::source_location /*where*/) override {}

  std::vector<std::string> lines;
  data token{nullptr, "token", layout(1, {}, {}), nullptr};
};

class Planner : public testing::Test {
 protected:
  data& vector_of_twelve(const char* name, bool has_value = true) {
    constexpr std::array<std::size_t, 1> extents{12};
    data& made = *handles_.emplace_back(
        std::make_unique<data>(nullptr, label(name), layout(sizeof(double), extents, {}), nullptr));
    made.has_value = has_value;
    return made;
  }

  partition_state& view_of(data& parent, std::size_t pieces) {
    const std::array cuts{cut{0, false, pieces, {}}};
    partition_state& view = views_.emplace_back(parent, cuts, here);
    for (std::size_t index = 0; index != pieces; ++index)
      view.children.push_back(handles_.emplace_back(view.make_child(parent, index, true, here)).get());
    planner(state_, sink_).attach(view, parent, here);
    return view;
  }

  /// The steps that come before a task, whose effect on the handles is then noted as the graph would.
  std::vector<std::string> steps_before(std::initializer_list<use> uses) {
    named_.assign(uses.size(), node_access(nullptr, mode{}));
    planner(state_, sink_).plan(uses, label("t"), true, named_);
    for (const node_access each : named_) {
      if (each.writes() && !each.commutes()) {
        each.target().has_value = true;
        each.target().readers.clear();
      } else {
        each.target().readers.emplace_back();
      }
    }
    return std::exchange(sink_.lines, {});
  }

  static constexpr std::source_location here = std::source_location::current();
  planner_state state_;
  noting_sink sink_;
  std::vector<node_access> named_;
  std::list<std::unique_ptr<data>> handles_;
  std::list<partition_state> views_;
};

TEST_F(Planner, AddsNothingToAPlainTaskAndLeavesItsHandleUnmarked) {
  data& a = vector_of_twelve("a");
  EXPECT_THAT(steps_before({{&a, mode::read_write}}), IsEmpty());
  EXPECT_FALSE(a.planned);
}

TEST_F(Planner, OpensAViewOnceForAllItsChildren) {
  data& a = vector_of_twelve("a");
  const partition_state& halves = view_of(a, 2);
  EXPECT_THAT(steps_before({{halves.children[0], mode::read_write}}), ElementsAre("open a:rw a[0]:w a[1]:w"));
  EXPECT_THAT(steps_before({{halves.children[1], mode::read_write}}), IsEmpty());
}

TEST_F(Planner, KeepsAViewOpenForReadingWhenTheParentIsOnlyRead) {
  data& a = vector_of_twelve("a");
  const partition_state& halves = view_of(a, 2);
  steps_before({{halves.children[0], mode::write}});
  EXPECT_THAT(steps_before({{&a, mode::read}}), ElementsAre("close a:w a[0]:r a[1]:r"));
  EXPECT_THAT(steps_before({{halves.children[1], mode::read}}), IsEmpty());
  EXPECT_THAT(steps_before({{halves.children[1], mode::write}}), ElementsAre("fence a:w a[0]:r a[1]:r"));
}

TEST_F(Planner, FetchesNothingFromChildrenWhoseParentIsOverwritten) {
  data& a = vector_of_twelve("a");
  steps_before({{view_of(a, 2).children[0], mode::write}});
  EXPECT_THAT(steps_before({{&a, mode::write}}), ElementsAre("close a:w a[0]:w a[1]:w"));
}

TEST_F(Planner, ClosesOneViewBeforeItOpensAnotherForWriting) {
  data& a = vector_of_twelve("a");
  const partition_state& halves = view_of(a, 2);
  const partition_state& thirds = view_of(a, 3);
  steps_before({{halves.children[0], mode::write}});
  EXPECT_THAT(steps_before({{thirds.children[2], mode::read_write}}),
              ElementsAre("close a:w a[0]:rw a[1]:rw", "open a:rw a[0]:w a[1]:w a[2]:w"));
  EXPECT_EQ(halves.state, partition_state::standing::closed);
}

TEST_F(Planner, KnowsWhichElementsHaveAValueAcrossViews) {
  data& a = vector_of_twelve("a", false);
  const partition_state& halves = view_of(a, 2);
  const partition_state& thirds = view_of(a, 3);
  steps_before({{halves.children[0], mode::write}});
  steps_before({{thirds.children[0], mode::read}});
  EXPECT_TRUE(thirds.children[0]->has_value);
  EXPECT_TRUE(has_holes(*thirds.children[1]));
  EXPECT_FALSE(thirds.children[2]->has_value || has_holes(*thirds.children[2]));
  EXPECT_THAT([&] { steps_before({{&a, mode::read}}); }, ThrowsMessage<error>(HasSubstr("has no value")));
}

TEST_F(Planner, RefusesATaskThatWritesOneViewAndReadsAnother) {
  data& a = vector_of_twelve("a");
  data& child = *view_of(a, 2).children[0];
  const auto overlap = [&] { steps_before({{&child, mode::write}, {&a, mode::read}}); };
  EXPECT_THAT(overlap, ThrowsMessage<error>(HasSubstr("another view")));
  EXPECT_THAT(sink_.lines, IsEmpty());
}

TEST_F(Planner, FencesCommutersOffFromReadersOnBothSides) {
  data& a = vector_of_twelve("a");
  steps_before({{&a, mode::read}});
  EXPECT_THAT(steps_before({{&a, mode::commute}}), ElementsAre("fence a:w"));
  EXPECT_THAT(steps_before({{&a, mode::commute}}), IsEmpty());
  EXPECT_THAT(steps_before({{&a, mode::read}}), ElementsAre("fence a:w"));
}

TEST_F(Planner, FoldsAReductionAtTheNextOtherUse) {
  data& a = vector_of_twelve("a", false);
  const typed_rule sum(0.0, std::plus{}, fold_order::any);
  const typed_rule product(1.0, std::multiplies{}, fold_order::any);
  EXPECT_THAT(steps_before({{&a, mode::reduce, &sum}}), ElementsAre("begin reduction a"));
  EXPECT_EQ(&named_.front().target(), &sink_.token);
  EXPECT_THAT(steps_before({{&a, mode::reduce, &sum}}), IsEmpty());
  EXPECT_THAT(steps_before({{&a, mode::reduce, &product}}), ElementsAre("fold a", "begin reduction a"));
  EXPECT_THAT(steps_before({{&a, mode::read}}), ElementsAre("fold a"));
  EXPECT_FALSE(a.planned);
}

TEST_F(Planner, FreesNoBufferThatChildrenLieIn) {
  data& alone = vector_of_twelve("alone");
  data& parent = vector_of_twelve("parent");
  view_of(parent, 2);
  planner(state_, sink_).discard(alone, here, true);
  planner(state_, sink_).discard(parent, here, true);
  EXPECT_THAT(sink_.lines, ElementsAre("free alone:w", "discard parent:w"));
}

TEST_F(Planner, RefusesAChildOfARetiredView) {
  data& a = vector_of_twelve("a");
  partition_state& halves = view_of(a, 2);
  planner(state_, sink_).retire(halves);
  const auto orphan = [&] { steps_before({{halves.children[0], mode::write}}); };
  EXPECT_THAT(orphan, ThrowsMessage<error>(HasSubstr("has ended")));
  EXPECT_FALSE(a.planned);
}

}  // namespace
}  // namespace sidus::detail
