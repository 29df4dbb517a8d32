#include "random/model.hpp"

#include <algorithm>
#include <utility>

namespace sidus::test {

model::model(const program& whole, bool all_may_fail)
    : program_(whole), at_best_(all_may_fail ? verdict::may_fail : verdict::succeeds), next_wait_(at_best_) {
  for (std::size_t index = 0; index != whole.roots.size(); ++index) {
    roots_.push_back({std::vector<cell>(whole.pieces[index].size())});
    apply({.what = action::renew, .out = index});
  }
}

template <class Self, class Visit>
void model::for_each_cell(Self& self, std::size_t piece_index, Visit visit) {
  const piece& part = self.program_.pieces[piece_index];
  for (std::size_t column = part.left; column != part.left + part.columns; ++column) {
    auto* first = &self.roots_[part.root].cells[column * self.program_.pieces[part.root].rows + part.top];
    for (auto* each = first; each != first + part.rows; ++each) visit(*each);
  }
}

std::size_t model::count(std::size_t piece_index, condition state) const {
  std::size_t found = 0;
  for_each_cell(*this, piece_index, [&](const cell& each) { found += each.state == state ? 1 : 0; });
  return found;
}

bool model::has_value(std::size_t piece_index) const { return count(piece_index, condition::absent) == 0; }

verdict model::of_reading(std::size_t piece_index) const {
  if (!roots_[program_.pieces[piece_index].root].may_have_failed) return at_best_;
  return count(piece_index, condition::failed) != 0 ? verdict::fails : verdict::may_fail;
}

std::vector<word> model::value_of(std::size_t piece_index) const {
  std::vector<word> value(program_.pieces[piece_index].size());
  for_each_cell(*this, piece_index,
                [next = value.data()](const cell& each) mutable { *next++ = each.value; });
  return value;
}

verdict model::of_waiting() {
  const bool any = std::ranges::any_of(roots_, &matrix::may_have_failed);
  if (std::exchange(has_unheard_child_, false)) next_wait_ = verdict::fails;
  return std::exchange(next_wait_, any ? verdict::may_fail : at_best_);
}

/// A reduction does if there is no value at all. In C, a change of view gives every part some value.
bool model::starts_from_identity(std::size_t piece_index) const {
  const piece& part = program_.pieces[piece_index];
  if (!program_.kind.c_api) return count(piece_index, condition::absent) == part.size();
  return roots_[part.root].blank == piece_index || roots_[part.root].blank == part.root;
}

std::optional<std::size_t> model::obstacle(const step& next) const {
  if ((is_blend(next.what) || next.what == action::copy) && !has_value(next.a)) return next.a;
  if (is_blend(next.what) && !has_value(next.b)) return next.b;
  switch (next.what) {
    case action::reduce:
    case action::reduce_in_order:
      if (starts_from_identity(next.out)) return std::nullopt;
      break;
    case action::write:
    case action::fill:
    case action::copy:
    case action::discard:
    case action::wont_use:
    case action::acquire_write:
    case action::let_go:
    case action::wait:
    case action::cut_again:
    case action::renew:
    case action::loop:
    case action::flush: return std::nullopt;
    default: break;
  }
  return has_value(next.out) ? std::nullopt : std::optional(next.out);
}

void model::store(std::size_t piece_index, const std::vector<word>& value, verdict outcome) {
  const condition state = outcome == verdict::fails ? condition::failed : condition::good;
  for_each_cell(*this, piece_index, [&, next = value.data()](cell& each) mutable {
    each = {*next++, state};
  });
  const std::size_t root = program_.pieces[piece_index].root;
  roots_[root].blank.reset();
  bool& doubtful = roots_[root].may_have_failed;
  doubtful = outcome != verdict::succeeds || (doubtful && piece_index != root);
  if (doubtful) next_wait_ = std::max(next_wait_, verdict::may_fail);
}

void model::erase(std::size_t piece_index) {
  for_each_cell(*this, piece_index, [](cell& each) { each = {}; });
  if (piece_index < roots_.size()) roots_[piece_index].may_have_failed = false;
  const std::size_t root = program_.pieces[piece_index].root;
  if (roots_[root].blank != root) roots_[root].blank = piece_index;
}

std::vector<word> model::filled(std::size_t piece_index, word salt) const {
  std::vector<word> value(program_.pieces[piece_index].size());
  for (std::size_t at = 0; at != value.size(); ++at) value[at] = filler(salt, at);
  return value;
}

void model::blend(const step& task) {
  verdict outcome = std::max(of_reading(task.a), of_reading(task.b));
  if (task.what != action::write) outcome = std::max(outcome, of_reading(task.out));
  if (task.ending == fate::is_cancelled) outcome = std::max(outcome, verdict::may_fail);
  // A contribution to a total that has failed may well run.
  if (outcome == verdict::fails && !is_reduction(task.what)) next_wait_ = verdict::fails;
  if (task.ending == fate::throws) {
    outcome = verdict::fails;
    const bool is_in_child = nesting_of(task) >= nesting::futures;
    has_unheard_child_ = has_unheard_child_ || is_in_child;
    if (!is_in_child) next_wait_ = verdict::fails;
  }

  std::vector<word> out = value_of(task.out);
  std::vector<word> a = value_of(task.a);
  const std::vector<word> b = value_of(task.b);
  const auto mix = [&, count = out.size()](word* into, word keep) {
    const blend_job job{into, a.data(), b.data(), count, keep, task.salt};
    for (std::size_t i = 0; i != count; ++i) into[i] = blend_word(job, into[i], job.a[i], job.b[i], i);
  };
  if (task.what == action::update_through_scratch || task.what == action::update_through_temporary)
    mix(a.data(), 0);
  mix(out.data(), keep_of(task.what));
  store(task.out, out, outcome);
}

bool model::can_repeat(std::span<const step> round) const {
  model later = *this;
  for (int time = 0; time != 2; ++time) {
    for (const step& each : round) {
      if (later.obstacle(each)) return false;
      later.apply(each);
    }
  }
  return true;
}

void model::apply(const step& next) {
  for (const std::size_t used : {next.out, next.a, next.b}) {
    const std::size_t root = program_.pieces[used].root;
    if (roots_[root].blank != root) roots_[root].blank.reset();
  }
  if (is_blend(next.what)) return blend(next);
  switch (next.what) {
    case action::fill:
    case action::acquire_write: return store(next.out, filled(next.out, next.salt), at_best_);
    case action::acquire_update: return store(next.out, filled(next.out, next.salt), of_reading(next.out));
    case action::copy: return store(next.out, value_of(next.a), of_reading(next.a));
    case action::discard: return erase(next.out);
    case action::renew:
      if (!program_.roots[next.out].borrowed) return erase(next.out);
      return store(next.out, filled(next.out, next.salt), at_best_);
    default: return;
  }
}

}  // namespace sidus::test
