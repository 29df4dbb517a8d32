#include "arrays/loop_submitter.hpp"

namespace sidus::detail {

bool loop_submitter::awaits_message(std::size_t batch) const {
  return std::ranges::any_of(operands_, [&](const operand& each) {
    return each.plan != nullptr && !each.plan->batches()[batch].messages.empty();
  });
}

void loop_submitter::submit(loop_space space) {
  const auto& batches = std::ranges::find_if(operands_, [](const operand& each) {
                          return each.plan != nullptr;
                        })->plan->batches();
  std::size_t outer = 0;
  for (std::size_t batch = 0; batch != batches.size(); ++batch) outer += awaits_message(batch) ? 1 : 0;
  const bool may_split = shape_.kind == processor::cpu && shape_.tiles == 1 && 2 * outer > batches.size();
  for (std::size_t batch = 0; batch != batches.size(); ++batch) {
    space.tiles = batches[batch].tiles;
    if (!awaits_message(batch)) {
      submit_task(batch, space, part::inner, shape_.pieces);
    } else if (!may_split || !submit_in_parts(batch, space)) {
      submit_task(batch, space, part::outer, shape_.pieces);
    }
  }
}

bool loop_submitter::submit_in_parts(std::size_t batch, loop_space space) {
  point_box whole(space), core(space);
  for (const operand& each : operands_) {
    if (each.plan == nullptr) continue;
    whole.intersect(each.plan->batches()[batch].whole);
    core.intersect(each.plan->batches()[batch].core);
  }
  if (core.points() < cluster_.messages().carrier().limits().least_core_points) return false;
  core.confine(space);
  submit_task(batch, space, part::core, shape_.pieces);
  for (const point_box& each : rim_of(whole, core)) {
    each.confine(space);
    submit_task(batch, space, part::rim, 1 + shape_.pieces / (whole.points() / each.points() + 1));
  }
  return true;
}

void loop_submitter::submit_task(std::size_t batch, const loop_space& space, part covered,
                                 std::size_t pieces) {
  loop_task task(cluster_.runtime(), wanted_, space, bit(shape_.kind), pieces);
  bool writes_tiles = false;
  for (std::size_t k = 0; k != operands_.size(); ++k) {
    const mode how = wanted_.uses[k].handle.how;
    if (const tile_batches* plan = operands_[k].plan) {
      const bool adds_to_core = covered == part::rim && how == mode::write;
      plan->add_to(task, batch, adds_to_core ? mode::read_write : how, covered == part::core);
      writes_tiles = writes_tiles || how != mode::read;
    } else {
      task.add_handle(operands_[k].handle);
    }
  }
  submission made = task.finish();
  // The tiles that need messages are also the ones that the next messages carry.
  if (covered != part::inner) made.priority = raised(made.priority, covered == part::rim ? 2 : 1);
  const rank_choice here{rank_choice::rule::named, cluster_.messages().rank()};
  if (!writes_tiles) made.executor = &here;
  cluster_.tasks().submit(made);
}

}  // namespace sidus::detail
