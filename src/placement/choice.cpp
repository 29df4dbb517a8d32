#include "placement/choice.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace sidus::detail {
namespace {

/// A value that has moved usually serves several tasks, so the first is charged only a part of the move.
constexpr double copy_weight = 0.5;
constexpr double untimed_guess_ns = 200'000;

// How many times faster than an untimed place a device is taken to be.
constexpr double least_lead = 16;
constexpr double most_lead = 1000;
/// Between those bounds, work is taken to grow with data as in dense linear algebra.
constexpr double core_operations_per_ns = 50;
/// For a task that takes longer than its data explains.
constexpr double usual_lead = 64;

/// The most lengths of a task that are added to the CPUs' offer when a device outruns them all.
constexpr double most_risk = 7;

constexpr double credit_share = 1.0 / 32;
/// Each recheck doubles the credit that the next needs.
constexpr int most_doublings = 10;

/// A place is busy enough with this much work ahead of a task, or with this many lengths of it when a
/// measurement is on its way.
constexpr double ample_wait_ns = 10e6;
constexpr double ample_lengths = 16;
/// How many tasks a device gets on the word of the store.
constexpr std::uint32_t unconfirmed_tasks = 32;

class choice {
 public:
  choice(const choice_inputs& inputs, node& task, const task_model& model, place_options allowed,
         task_delays late)
      : inputs_(inputs), model_(model), late_(late) {
    std::uint32_t open = allowed.places;
    const bool contested = !std::has_single_bit(open);
    for (; open != 0; open &= open - 1) {
      const auto place = static_cast<std::size_t>(std::countr_zero(open));
      const place_state& there = inputs_.places[place];
      const int workers = place == 0 ? std::max(allowed.cpu_workers, 1) : 1;
      const double wait_ns = contested ? there.queue.wait_ns(task.priority, workers) : 0;
      const double run_ns = model.on[there.product].expected_ns();
      all_[count_++] = {place, workers, std::max(wait_ns, late.predecessors_ns), copy_ns(task, place), run_ns,
                        0,     0};
      products_ |= 1U << there.product;
    }
    if (contested && inputs_.ns_per_joule > 0) price_energy();
    if (count_ > 1 && all_[0].place == 0) price_risk(all_[0]);
  }

  [[nodiscard]] std::optional<place_decision> decide() const {
    if (count_ == 1) return award(all_[0]);
    const offer* best = nullptr;
    for (const offer& each : offers()) {
      if (each.run_ns > 0 && (best == nullptr || each.cost() < best->cost())) best = &each;
    }
    if (best == nullptr) return first_try();
    if (const std::optional<place_decision> made = trial_against(*best)) return made;
    if (late_.held != 0 || has_enough(*best)) return std::nullopt;
    return award(*best);
  }

 private:
  struct offer {
    std::size_t place;
    int workers;
    double wait_ns;
    double copy_ns;
    /// 0 if it is unknown.
    double run_ns;
    double energy_ns;
    double risk_ns;

    [[nodiscard]] double cost() const {
      return wait_ns + copy_weight * copy_ns + run_ns + energy_ns + risk_ns;
    }
  };

  [[nodiscard]] std::span<const offer> offers() const { return {all_.data(), count_}; }
  [[nodiscard]] const place_state& state_at(const offer& made) const { return inputs_.places[made.place]; }
  [[nodiscard]] const task_model::figures& figures_of(const offer& made) const {
    return model_.on[state_at(made).product];
  }
  [[nodiscard]] place_decision award(const offer& won) const {
    return {won.place, won.run_ns > 0 ? won.run_ns : untimed_guess_ns, won.copy_ns, products_};
  }

  [[nodiscard]] double copy_ns(node& task, std::size_t place) const {
    const place_state& there = inputs_.places[place];
    const std::uint32_t memories = (1U << inputs_.places.size()) - 1;
    double total = 0;
    for (const node_access access : task.accesses()) {
      const data& value = data_of(access);
      const std::uint32_t holders = value.status.load(std::memory_order_relaxed) & memories;
      if (!access.reads() || holders == 0 || (holders >> place & 1U) != 0 || there.queue.expects(value))
        continue;
      const place_state& source = inputs_.places[static_cast<std::size_t>(std::countr_zero(holders))];
      total += inputs_.links.expected(source.product, there.product).of(value.bytes());
    }
    return total;
  }

  /// A place without a figure is taken to be as hungry as the hungriest.
  void price_energy() {
    double most = 0;
    for (const offer& each : offers()) most = std::max(most, figures_of(each).joules.value_or(0));
    double least = most;
    for (const offer& each : offers()) least = std::min(least, figures_of(each).joules.value_or(most));
    for (offer& each : std::span(all_.data(), count_)) {
      each.energy_ns = inputs_.ns_per_joule * (figures_of(each).joules.value_or(most) - least);
    }
  }

  /// Where all the CPU workers together add little to a device, one of them can gain the run only a moment,
  /// but may keep the task's successors waiting for as long as it takes.
  void price_risk(offer& on_cpu) const {
    for (const offer& each : offers().subspan(1)) {
      if (each.run_ns == 0 || !state_at(each).accelerates) continue;
      const double device_ns =
          std::max(each.run_ns * state_at(each).queue.pace(), copy_weight * each.copy_ns);
      const double lead = on_cpu.run_ns / on_cpu.workers / device_ns;
      on_cpu.risk_ns = std::max(on_cpu.risk_ns, on_cpu.run_ns * std::min(lead * lead - 1, most_risk));
    }
  }

  /// How many tasks keep the product busy.
  [[nodiscard]] std::uint32_t window(const offer& made) const {
    if (made.place == 0) return 2 * static_cast<std::uint32_t>(made.workers);
    const auto twins = std::ranges::count(inputs_.places, state_at(made).product, &place_state::product);
    return static_cast<std::uint32_t>(2 * twins * inputs_.streams);
  }

  /// Nothing is known. Trying a device risks its start-up, but trying a core may risk the whole run.
  [[nodiscard]] std::optional<place_decision> first_try() const {
    const auto device =
        std::ranges::find_if(offers(), [&](const offer& each) { return state_at(each).accelerates; });
    const offer* chosen = nullptr;
    for (const offer& each : offers()) {
      if (device != offers().end() && state_at(each).product != state_at(*device).product) continue;
      if (figures_of(each).unfinished >= window(each)) continue;
      if (chosen == nullptr || each.cost() < chosen->cost()) chosen = &each;
    }
    return chosen != nullptr ? std::optional(award(*chosen)) : std::nullopt;
  }

  [[nodiscard]] double guess_ns(const offer& unknown, const offer& best) const {
    const place_state& fast = state_at(best);
    if (!fast.accelerates) return state_at(unknown).accelerates ? best.run_ns / usual_lead : best.run_ns;
    if (state_at(unknown).accelerates) return best.run_ns * least_lead;
    const double words = static_cast<double>(model_.sizes.total()) / sizeof(double);
    const double by_size_ns = words * std::sqrt(words) / core_operations_per_ns;
    const double alone_ns = best.run_ns * fast.queue.pace();
    const double least_ns = fast.lead > 0 ? best.run_ns * std::min(2 * fast.lead, most_lead)
                                          : alone_ns * (alone_ns > by_size_ns ? usual_lead : least_lead);
    return std::clamp(by_size_ns, least_ns, best.run_ns * most_lead);
  }

  [[nodiscard]] std::optional<place_decision> trial_against(const offer& best) const {
    const double held_ns =
        static_cast<double>(late_.held) * best.run_ns * state_at(best).queue.pace() / best.workers;
    for (offer tried : offers()) {
      if (state_at(tried).product == state_at(best).product) continue;
      const task_model::figures& figures = figures_of(tried);
      // A device's time is known only after its first runs.
      const int at_once = tried.run_ns == 0 && tried.place != 0 ? inputs_.streams + 1 : 1;
      if (figures.unfinished >= static_cast<std::uint32_t>(at_once)) continue;
      if (tried.run_ns == 0) tried.run_ns = guess_ns(tried, best);
      // The credit pays for its whole length, so the risk only keeps a queue from making the trial look free.
      tried.risk_ns = std::min(tried.risk_ns, best.wait_ns);

      const double loss_ns = tried.cost() - best.cost() - held_ns;
      const double stake_ns =
          figures.on_trial ? 0 : std::max(0.0, loss_ns - figures.credit_ns / (1U << figures.rechecks));
      const bool unsure = figures.time_ns.samples() < 2 && !figures.predicted();
      if (stake_ns > (unsure ? inputs_.allowance_ns : 0)) continue;
      place_decision made = award(tried);
      made.trial = true;
      made.stake_ns = stake_ns;
      return made;
    }
    return std::nullopt;
  }

  /// Whether the task should wait for a measurement instead of going to the best place.
  [[nodiscard]] bool has_enough(const offer& best) const {
    const task_model::figures& there = figures_of(best);
    bool unsettled = false;
    bool measuring = false;
    for (const offer& each : offers()) {
      const task_model::figures& figures = figures_of(each);
      const bool in_use = figures.unfinished != 0 && !figures.predicted();
      unsettled = unsettled || each.run_ns == 0 || (in_use && !figures.time_ns.mature());
      measuring = measuring || (in_use && !figures.trusted());
    }
    if (!unsettled || there.unfinished < window(best)) return false;
    if (!there.trusted() && (best.place == 0 || there.unfinished >= unconfirmed_tasks)) return true;
    return best.wait_ns > (measuring ? std::min(ample_wait_ns, ample_lengths * best.run_ns) : ample_wait_ns);
  }

  const choice_inputs& inputs_;
  const task_model& model_;
  const task_delays late_;
  /// The first `count_` are filled in.
  std::array<offer, max_devices + 1> all_;
  std::size_t count_ = 0;
  std::uint32_t products_ = 0;
};

}  // namespace

std::optional<place_decision> choose_place(const choice_inputs& inputs, node& task, const task_model& model,
                                           place_options allowed, task_delays late) {
  return choice(inputs, task, model, allowed, late).decide();
}

void settle_credit(const place_state& there, task_model& model, const place_decision& made) {
  task_model::figures& chosen = model.on[there.product];
  const double spent_ns = std::max(made.run_ns * there.queue.pace(), made.copy_ns) / there.workers;
  bool quickest = true;
  for (std::uint32_t rest = made.rivals & ~(1U << there.product); rest != 0; rest &= rest - 1) {
    task_model::figures& rival = model.on[static_cast<std::size_t>(std::countr_zero(rest))];
    // A quicker place that loses by its copies earns what it would have saved, so a chain moves in the end.
    const double saving_ns = rival.expected_ns() > 0 ? std::max(0.0, made.run_ns - rival.expected_ns()) : 0;
    if (!made.trial) rival.credit_ns += credit_share * spent_ns + saving_ns / there.workers;
    quickest = quickest && saving_ns == 0;
  }
  chosen.credit_ns = 0;
  if (!made.trial) {
    if (quickest) chosen.rechecks = 0;
    return;
  }
  if (!chosen.on_trial && chosen.expected_ns() > 0 && chosen.rechecks < most_doublings) ++chosen.rechecks;
  chosen.on_trial = true;
  chosen.time_ns.reopen();
}

}  // namespace sidus::detail
