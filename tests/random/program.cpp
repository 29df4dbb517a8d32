#include "random/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <thread>

#include "random/model.hpp"

namespace sidus::test {
namespace {

struct action_facts {
  const char* name;
  /// How often it comes in a program that has it.
  std::size_t weight;
};
constexpr std::array<action_facts, action_count> facts{{{"write", 10},
                                                        {"update", 16},
                                                        {"commute", 8},
                                                        {"reduce", 6},
                                                        {"reduce in order", 4},
                                                        {"update through scratch", 3},
                                                        {"update through a temporary", 8},
                                                        {"fill", 2},
                                                        {"copy", 4},
                                                        {"discard", 3},
                                                        {"prefetch", 3},
                                                        {"wont_use", 3},
                                                        {"acquire to read", 4},
                                                        {"acquire to write", 1},
                                                        {"acquire to update", 1},
                                                        {"let go", 2},
                                                        {"wait", 1},
                                                        {"cut again", 1},
                                                        {"renew", 1},
                                                        {"migrate", 2},
                                                        {"broadcast", 1},
                                                        {"flush", 2},
                                                        {"loop", 3}}};

class drawing {
 public:
  drawing(unsigned seed, const program_kind& kind) : random_(seed) {
    made_.seed = seed;
    made_.kind = kind;
  }

  program draw() && {
    made_.has_disk = !is_tight() && one_in(made_.kind.faults ? 2 : 4);
    draw_data();
    draw_machine();
    if (is_tight()) draw_budget();
    draw_steps();
    if (is_tight()) make_room_for_reductions();
    return std::move(made_);
  }

 private:
  [[nodiscard]] bool is_tight() const { return !made_.kind.faults && made_.seed % 7 == 4; }
  [[nodiscard]] bool has_batches() const { return !made_.kind.c_api && made_.seed % 5 >= 2; }
  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }
  int any_rank() { return static_cast<int>(below(static_cast<std::size_t>(made_.kind.ranks))); }

  void draw_data() {
    // The sizes lie on both sides of those at which copies are freed, and at which messages are offered.
    using shape = std::pair<std::size_t, std::size_t>;
    const auto any_shape = [&] {
      return one_of<shape>({{1, 1}, {5, 4}, {5, 4}, {7, 9}, {7, 9}, {24, 18}, {24, 18}, {67, 41}});
    };
    const shape usual = any_shape();
    // The C API keeps the copies of each handle apart, so across ranks it has no overlapping views.
    const bool has_cuts = !one_in(4) && (!made_.kind.c_api || made_.kind.ranks == 1);
    for (std::size_t index = 0, count = made_.has_disk ? 6 + below(4) : 2 + below(7); index != count;
         ++index) {
      const auto [rows, columns] = one_in(made_.has_disk ? 12 : 4) ? any_shape() : usual;
      made_.roots.push_back({one_in(made_.has_disk ? 8 : 3), any_rank(), {}});
      made_.pieces.push_back({index, 0, 0, rows, columns, {index}});
    }
    for (std::size_t index = 0; has_cuts && index != made_.roots.size(); ++index) {
      const std::size_t first = made_.pieces.size();
      for (std::size_t left = one_in(3) ? 0 : 1 + below(4); left != 0; --left) {
        const std::size_t children = made_.pieces.size() - first;
        draw_cut(children == 0 || one_in(2) ? index : first + below(children));
      }
    }
  }

  void draw_cut(std::size_t parent_index) {
    const piece parent = made_.pieces[parent_index];
    cut how{parent_index, 1 + below(std::min<std::size_t>(parent.rows, 3)),
            1 + below(std::min<std::size_t>(parent.columns, 3)), made_.pieces.size()};
    if (made_.kind.c_api || one_in(2)) (one_in(2) ? how.down : how.across) = 1;
    made_.roots[parent.root].cuts.push_back(how);
    const auto start = [](std::size_t length, std::size_t parts, std::size_t part) {
      return length / parts * part + std::min(part, length % parts);
    };
    for (std::size_t at = 0; at != how.down * how.across; ++at) {
      const std::size_t top = start(parent.rows, how.down, at % how.down);
      const std::size_t left = start(parent.columns, how.across, at / how.down);
      piece& child = made_.pieces.emplace_back(
          piece{parent.root, parent.top + top, parent.left + left,
                start(parent.rows, how.down, at % how.down + 1) - top,
                start(parent.columns, how.across, at / how.down + 1) - left, parent.path});
      child.path.insert(child.path.end(), {how.first_child, at});
    }
  }

  void draw_machine() {
    settings& wanted = made_.wanted;
    const int share = static_cast<int>(std::thread::hardware_concurrency()) / made_.kind.ranks;
    wanted.cpu_workers = one_of({1, 2, 2, 3, std::max(4, share)});
    wanted.device_streams = one_of({1, 2, 4});
    wanted.policy = one_of({"default", "default", "eager", "priority", "work_stealing", "earliest_finish"});
    wanted.prefetch = !one_in(4);
    if (made_.seed % 3 == 0) wanted.stream_threads = true;
    wanted.check = one_in(8);
    wanted.shuffle = one_in(6) ? 1 + static_cast<int>(below(1000)) : 0;
    wanted.tree_readers = one_of({0, 2, 2, 4});
    made_.devices = one_of({0, 1, 1, 1, 2, 3});
    made_.direct = one_in(2);
    made_.can_pin = !one_in(4);
    made_.connected = one_in(2);

    // A task has at most four buffers.
    const std::size_t largest = std::ranges::max(made_.pieces, {}, &piece::size).size() * sizeof(word);
    const std::size_t one_task = 4 * ((largest + 255) / 256 * 256);
    if (one_in(2)) wanted.cuda_memory = wanted.opencl_memory = {{one_task * one_of<std::size_t>({1, 1, 2})}};
    if (made_.has_disk) wanted.host_memory = 4 * ((largest + 63) / 64 * 64);
    made_.is_traced = one_in(made_.kind.faults ? 3 : 8);
    made_.stores_models = one_in(made_.kind.faults ? 3 : 32);
    made_.has_own_layout = made_.kind.c_api && one_in(3);
  }

  static std::size_t bytes_of(const piece& part) { return (part.size() * sizeof(word) + 63) / 64 * 64; }

  /// Each may be open at any time, with one private copy.
  void make_room_for_reductions() {
    std::set<std::size_t> reduced;
    for (const step& each : made_.steps) {
      if (is_reduction(each.what) && reduced.insert(each.out).second)
        *made_.tight_budget += bytes_of(made_.pieces[each.out]);
    }
  }

  void draw_budget() {
    const bool has_ranks = made_.kind.ranks > 1;
    // Children lie in their root, unless they are another rank's.
    std::size_t needed = 0;
    for (std::size_t index = 0; index != (has_ranks ? made_.pieces.size() : made_.roots.size()); ++index)
      needed += has_ranks || !made_.roots[index].borrowed ? bytes_of(made_.pieces[index]) : 0;
    // One is for a temporary or for scratch.
    const auto spare = one_of<std::size_t>({1, 2, 4});
    made_.tight_budget = needed + spare * bytes_of(std::ranges::max(made_.pieces, {}, &piece::size));
    if (has_ranks && !one_in(3)) made_.weak_rank = made_.roots[below(made_.roots.size())].owner;
  }

  [[nodiscard]] bool can_have(action what) const {
    if (what == action::update_through_temporary) return is_tight();
    // A fixed order and a sum across ranks need as many copies as their trees have levels.
    if (is_reduction(what) && is_tight()) return what == action::reduce && made_.kind.ranks == 1;
    if (what == action::loop) return !made_.kind.c_api;
    if (what >= action::migrate) return made_.kind.ranks > 1;
    return made_.kind.ranks == 1 || (what != action::acquire_write && what != action::acquire_update);
  }

  void draw_steps() {
    // Each program lacks some actions, so that the others meet each other more closely.
    std::vector<action> urn{action::update};
    for (std::size_t index = 0; index != action_count; ++index) {
      const auto what = static_cast<action>(index);
      if (can_have(what) && !one_in(3)) urn.insert(urn.end(), facts[index].weight, what);
    }
    const bool has_failures = !made_.kind.c_api && one_in(4);
    const std::size_t length = made_.kind.faults ? 12 + below(20) : one_of<std::size_t>({30, 100, 100, 300});

    model state(made_, false);
    const auto add = [&](const step& next) {
      state.apply(next);
      made_.steps.push_back(next);
    };
    step next{.what = action::update, .out = 0};
    while (made_.steps.size() < length) {
      // Staying with the last action, output and place lets groups, open views and chains form.
      if (!is_blend(next.what) || one_in(2)) next.what = urn[below(urn.size())];
      if (one_in(3)) next.out = one_in(2) ? any_piece() : (next.out + 1) % made_.pieces.size();
      if (one_in(4)) next.where = one_of({place::cpu, place::device, place::device, place::anywhere});
      if (!draw_operands(next)) continue;
      next.salt = static_cast<word>(random_());
      next.priority = one_in(4) ? static_cast<int>(below(5)) - 2 : 0;
      next.ending =
          has_failures && one_in(20) ? one_of({fate::throws, fate::throws, fate::is_cancelled}) : fate::runs;
      next.after_previous = one_in(12);
      next.pinned = made_.kind.ranks > 1 && one_in(6);
      next.rank = any_rank();
      next.is_slow = next.what == action::update_through_temporary && one_in(2);
      next.keeps_temporary = next.what == action::update_through_temporary && made_.weak_rank &&
                             made_.weak_rank != next.rank && one_in(2);
      next.has_batch_body = has_batches() && !one_in(4);
      if (next.what == action::loop) {
        draw_loop(next, urn, state);
        continue;
      }
      while (const auto lacking = state.obstacle(next))
        add({.what = action::fill, .out = *lacking, .salt = static_cast<word>(random_())});
      // Failures would otherwise reach everything, and hide every wrong value.
      if (state.of_reading(next.a) != verdict::succeeds && one_in(2))
        add({.what = action::fill, .out = made_.pieces[next.a].root, .salt = static_cast<word>(random_())});
      add(next);
      if (next.has_batch_body && is_blend(next.what) && next.where != place::cpu && one_in(4)) {
        for (const step& twin : twins_of(next)) {
          if (!state.obstacle(twin)) add(twin);
        }
      }
      // A loop, whose temporaries would outgrow the budget if nothing held their writers back.
      for (std::size_t left = next.what == action::update_through_temporary && one_in(4) ? below(80) : 0;
           left != 0; --left) {
        ++next.salt;
        add(next);
      }
    }
  }

  /// Its tasks are mostly alike, as a solver's are, so that they merge into runs and lanes.
  void draw_loop(step next, const std::vector<action>& urn, model& state) {
    const bool is_mixed = one_in(3);
    const bool has_failure = next.ending == fate::throws;
    std::vector<step> round;
    for (std::size_t left = 2 + below(8); left != 0; --left) {
      next.what = is_mixed ? urn[below(urn.size())]
                           : one_of({action::write, action::update, action::update, action::commute});
      if (!is_mixed && next.where != place::cpu && can_have(action::reduce) && one_in(4))
        next.what = action::reduce;
      next.out = is_mixed ? any_piece() : below(made_.roots.size());
      if (!can_be_recorded(next.what) || !draw_operands(next, !is_mixed)) continue;
      next.salt = static_cast<word>(random_());
      next.ending = has_failure && one_in(4) ? fate::throws : fate::runs;
      next.after_previous = is_mixed && one_in(6);
      next.pinned = is_mixed && made_.kind.ranks > 1 && one_in(6);
      next.has_batch_body = is_mixed && has_batches() && one_in(2);
      if (is_mixed && one_in(3)) next.where = one_of({place::cpu, place::device, place::anywhere});
      if (is_reduction(next.what) && one_in(2)) round.push_back({.what = action::discard, .out = next.out});
      round.push_back(next);
    }
    for (const step& each : round) {
      while (const auto lacking = state.obstacle(each))
        state.apply(made_.steps.emplace_back(step{.what = action::fill, .out = *lacking, .salt = each.salt}));
    }
    const std::size_t rounds = made_.kind.faults ? 6 : one_of<std::size_t>({1, 3, 12, 24, 70});
    if (!state.can_repeat(round)) return;
    made_.steps.push_back(
        {.what = action::loop, .out = 0, .salt = next.salt, .length = round.size(), .rounds = rounds});
    made_.steps.insert(made_.steps.end(), round.begin(), round.end());
    // Which pieces have values is all that matters here, and that is the same after any round.
    for (const step& each : round) state.apply(each);
  }

  std::size_t any_piece() { return below(one_in(3) ? made_.roots.size() : made_.pieces.size()); }

  /// Returns false if the output does not suit the action.
  bool draw_operands(step& next, bool only_roots = false) {
    if (next.what >= action::cut_again && next.what <= action::migrate)
      next.out = made_.pieces[next.out].root;
    if (next.what == action::migrate)
      return made_.roots[next.out].cuts.empty() && !made_.roots[next.out].borrowed;
    if (!is_blend(next.what) && next.what != action::copy) return true;
    const auto a = input_for(next, only_roots);
    const auto b = input_for(next, only_roots);
    if (!a || !b) {
      next.out = any_piece();
      return false;
    }
    next.a = *a;
    next.b = *b;
    return true;
  }

  /// Tasks that could share a batch with this one: they blend its inputs into other pieces of its shape.
  std::vector<step> twins_of(const step& task) {
    constexpr std::size_t most_twins = 8;
    const piece& out = made_.pieces[task.out];
    std::vector<step> twins;
    for (std::size_t index = 0; index != made_.pieces.size() && twins.size() != most_twins; ++index) {
      const piece& other = made_.pieces[index];
      if (other.rows != out.rows || other.columns != out.columns || !are_apart(other, made_.pieces[task.a]) ||
          !are_apart(other, made_.pieces[task.b]))
        continue;
      step& twin = twins.emplace_back(task);
      twin.out = index;
      twin.salt = static_cast<word>(random_());
      if (one_in(2)) twin.ending = fate::runs;
      if (one_in(4)) twin.priority = static_cast<int>(below(5)) - 2;
    }
    return twins;
  }

  /// Whether one task may use both: they lie in different roots, or in different children of one cut.
  static bool are_apart(const piece& one, const piece& other) {
    const auto [mine, theirs] = std::ranges::mismatch(one.path, other.path);
    return mine != one.path.end() && theirs != other.path.end() && (mine - one.path.begin()) % 2 == 0;
  }

  std::optional<std::size_t> input_for(const step& task, bool only_roots) {
    const piece& out = made_.pieces[task.out];
    for (int attempt = 0; attempt != 30; ++attempt) {
      const std::size_t index = only_roots ? below(made_.roots.size()) : any_piece();
      const piece& drawn = made_.pieces[index];
      const bool apart = are_apart(out, drawn);
      if (task.what == action::copy ? apart && drawn.rows == out.rows && drawn.columns == out.columns
          : index == task.out       ? keep_of(task.what) != 2
                                    : apart && drawn.size() >= out.size())
        return index;
    }
    return std::nullopt;
  }

  std::mt19937 random_;
  program made_{};
};

}  // namespace

program draw_program(unsigned seed, const program_kind& kind) { return drawing(seed, kind).draw(); }

std::optional<int> home_device_of(const program& whole, std::size_t root) {
  // A tight budget has no room for the host's copy, and a fault may lose the value on its way home.
  if (!whole.roots[root].borrowed || root % 3 != 0 || whole.seed % 2 == 0 || whole.devices == 0 ||
      whole.kind.c_api || whole.kind.real_devices || whole.kind.faults || whole.tight_budget)
    return std::nullopt;
  return static_cast<int>(whole.seed / 2 % static_cast<unsigned>(whole.devices));
}

std::string name_of(const program& whole, std::size_t piece_index) {
  const piece& part = whole.pieces[piece_index];
  std::string name(1, static_cast<char>('A' + part.root));
  for (std::size_t at = 1; at != part.path.size(); at += 2)
    name += fmt::format("/{}[{}]", part.path[at], part.path[at + 1]);
  return name;
}

std::string describe(const program& whole, const step& one) {
  std::string text = facts[static_cast<std::size_t>(one.what)].name;
  if (one.what == action::let_go || one.what == action::wait) return text;
  if (one.what == action::loop) return fmt::format("{} rounds of the next {} steps", one.rounds, one.length);
  text += " " + name_of(whole, one.out);
  if (is_blend(one.what) || one.what == action::copy) text += " from " + name_of(whole, one.a);
  if (one.what == action::migrate || (one.what == action::prefetch && whole.kind.ranks > 1))
    text += fmt::format(" to rank {}", one.rank);
  const bool is_cpp = !whole.kind.c_api;
  if (is_cpp && whole.kind.ranks == 1 && one.what >= action::acquire_read &&
      one.what <= action::acquire_update) {
    constexpr const char* styles[] = {"", ", with a try first", ", with a callback"};
    text += styles[static_cast<std::size_t>(style_of(one))];
  }
  if (!is_blend(one.what)) return text;
  constexpr const char* places[] = {"on a CPU", "on a device", "anywhere"};
  constexpr const char* fates[] = {"", ", which throws", ", which is cancelled"};
  text += fmt::format(" and {}, {}", name_of(whole, one.b), places[static_cast<std::size_t>(one.where)]);
  if (one.pinned) text += fmt::format(", on rank {}", one.rank);
  if (one.what == action::update_through_temporary && whole.kind.ranks > 1)
    text += fmt::format(", which rank {} {}", one.rank, one.keeps_temporary ? "keeps" : "owns");
  if (one.has_batch_body && one.where != place::cpu) text += ", with a batch body";
  if (one.is_slow) text += ", slowly";
  if (one.priority != 0) text += fmt::format(", priority {}", one.priority);
  if (one.after_previous) text += ", after the task before";
  if (is_cpp && cores_of(one) != 0) text += fmt::format(", on {} cores", cores_of(one));
  constexpr const char* nestings[] = {
      "", ", in a loop", ", by calls", ", by futures", ", by pieces", ", by a child"};
  if (is_cpp) text += nestings[static_cast<std::size_t>(nesting_of(one))];
  if (is_cpp && awaits_event(one)) text += ", after an event";
  if (is_cpp && is_submitted_in_pause(one)) text += ", in a pause";
  return text + fates[static_cast<std::size_t>(one.ending)];
}

std::string describe_setting(const program& whole) {
  const settings& wanted = whole.wanted;
  const auto when = [](bool holds, const char* text) { return holds ? text : ""; };
  std::string text = fmt::format(
      "{} workers, policy {}, {} devices with {} streams{}{}{}{}{}{}{}{}{}{}\n", *wanted.cpu_workers,
      *wanted.policy, whole.kind.real_devices ? "real" : fmt::format("{} simulated", whole.devices),
      *wanted.device_streams, when(wanted.stream_threads.has_value(), ", their own threads"),
      when(whole.direct, ", direct"), when(!whole.can_pin, ", unpinned"),
      when(whole.connected, ", connected"), when(wanted.cuda_memory.has_value(), ", small"),
      when(whole.has_disk, ", a disk"), when(whole.has_own_layout, ", its own layout"),
      when(whole.is_traced, ", traced"), when(*wanted.check, ", checked"),
      when(wanted.shuffle != 0, ", shuffled"));
  if (whole.tight_budget) {
    text += fmt::format("the host has {} bytes{}\n", *whole.tight_budget,
                        whole.weak_rank ? fmt::format(" on rank {}, which is slow", *whole.weak_rank) : "");
  }
  std::set<std::size_t> used;
  for (const step& each : whole.steps) {
    used.insert(whole.pieces[each.out].root);
    if (is_blend(each.what) || each.what == action::copy) used.insert(whole.pieces[each.a].root);
    if (is_blend(each.what)) used.insert(whole.pieces[each.b].root);
  }
  for (const std::size_t index : used) {
    text += fmt::format("{} is {} by {}{}", name_of(whole, index), whole.pieces[index].rows,
                        whole.pieces[index].columns, when(whole.roots[index].borrowed, ", borrowed"));
    if (const auto device = home_device_of(whole, index)) text += fmt::format(" on device {}", *device);
    if (whole.kind.ranks > 1) text += fmt::format(", on rank {}", whole.roots[index].owner);
    for (const cut& each : whole.roots[index].cuts) {
      text += fmt::format("; {}/{} is {} by {} blocks", name_of(whole, each.parent), each.first_child,
                          each.down, each.across);
    }
    text += "\n";
  }
  return text;
}

}  // namespace sidus::test
