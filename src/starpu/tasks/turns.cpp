#include "starpu/tasks/turns.hpp"

#include <algorithm>

#include "starpu/core/inherited.hpp"

namespace sidus::detail::capi {
namespace {

std::list<loan_request*>& request_list() { return process_state<std::list<loan_request*>>(); }
std::list<barrier*>& barrier_list() { return process_state<std::list<barrier*>>(); }

bool is_exclusive(node_access access) {
  return access.how() == mode::write || access.how() == mode::read_write;
}

// The next four are under `edges_lock`. Those that return a turn have served it.

data_turn* grant_loan(barrier& lender, loan_request& request) {
  const auto is_on_offer = [&](const use& each) {
    return state_of(*each.target).lender == &lender &&
           (each.how == mode::write || each.target->status.load() != 0);
  };
  if (!lender.hold || lender.has_lent || !std::ranges::all_of(request.uses, is_on_offer)) return nullptr;
  request.asker->loans.emplace_back(lender);
  return withdraw(request);
}

data_turn* seek_loan(loan_request& fresh) {
  static std::uint64_t last_serial = 0;
  fresh.serial = ++last_serial;
  fresh.place_among_all = request_list().insert(request_list().end(), &fresh);
  handle_state& first = state_of(*fresh.uses.front().target);
  fresh.place = first.borrowers.insert(first.borrowers.end(), &fresh);
  return first.lender != nullptr ? grant_loan(*first.lender, fresh) : nullptr;
}

data_turn* seek_borrower(barrier& lender) {
  for (const node_access access : lender.stopped->accesses()) {
    if (!is_exclusive(access)) continue;
    for (loan_request* each : state_of(data_of(access)).borrowers) {
      if (data_turn* borrower = grant_loan(lender, *each)) return borrower;
    }
  }
  return nullptr;
}

void set_lender(node& owner, barrier* lender) {
  for (const node_access access : owner.accesses()) {
    if (is_exclusive(access)) state_of(data_of(access)).lender = lender;
  }
}

/// `is_open` says, without the lock, whether the node misses nothing.
template <class IsOpen>
bool pass_barrier(barrier& met, node& self, IsOpen is_open, node_hold (*take_hold)(executor&, node&)) {
  if (met.stopped == nullptr && is_open()) return true;
  std::unique_lock held(edges_lock());
  if (std::exchange(met.stopped, nullptr) != nullptr) {
    set_lender(self, nullptr);
    barrier_list().erase(met.place_among_stopped);
  }
  if (is_open()) return true;
  met.stopped = &self;
  met.hold = take_hold(running->runtime->flow(), self);
  met.place_among_stopped = barrier_list().insert(barrier_list().end(), &met);
  set_lender(self, &met);
  data_turn* const served = seek_borrower(met);
  held.unlock();
  data_turn::begin(served);
  return false;
}

struct turn_operation {
  static constexpr node_kind kind_of_node = node_kind::event;

  bool start(node& self, const failure_ptr& /*failed_input*/) const {
    if (request) {
      const std::lock_guard held(edges_lock());
      if (withdraw(*request) == nullptr) return true;
    }
    asker->holder = &self;
    data_turn::begin(asker);
    return false;
  }
  [[nodiscard]] std::string describe() const {
    const std::lock_guard held(edges_lock());
    return !request || request->asker != nullptr ? describe_node(asker->taker)
                                                 : "the turn of a task that has run";
  }

  /// It may be gone once its request is served.
  data_turn* asker;
  std::unique_ptr<loan_request> request;
};

/// How a turn is ordered. Its taker may pass what is pending on the handle, and so find a value that a
/// pending invalidation drops, or leave one that the pending tasks on the handle's children go on from.
use order_of_turn(const use& wanted) {
  handle_state& state = state_of(*wanted.target);
  if (!state.sequential || plainly_has_value(*wanted.target)) return wanted;
  if (wanted.how == mode::write) return {wanted.target, has_value(state) ? mode::read_write : mode::write};
  return has_value(state) || is_unused(state) ? wanted : use{wanted.target, mode::write};
}

}  // namespace

loan::~loan() {
  if (lender_ == nullptr) return;
  std::unique_lock held(edges_lock());
  lender_->has_lent = false;
  data_turn* const served = lender_->hold ? seek_borrower(*lender_) : nullptr;
  held.unlock();
  data_turn::begin(served);
}

data_turn::~data_turn() {
  if (holder != nullptr) complete_soon(*holder);
}

void ask_for_turn(data_turn& asker, const std::vector<use>& uses, void (*must_wait)()) {
  engine& runtime = *running->runtime;
  for (const use& each : uses) (void)prepare(&state_of(*each.target), each.how, "starpu_task_submit");
  turn_operation operation{&asker, nullptr};
  if (std::ranges::any_of(uses, [](const use& each) { return state_of(*each.target).sequential; }))
    operation.request = std::make_unique<loan_request>(loan_request{&asker, uses});
  loan_request* const request = operation.request.get();
  std::vector<use> ordered(uses.size());
  std::ranges::transform(uses, ordered.begin(), order_of_turn);
  const linked_node linked = runtime.submissions().link_operation(
      std::move(operation), label(asker.taker.name(), asker.taker.where), ordered);
  for (std::size_t index = 0; index != uses.size(); ++index) {
    // A task that reads what is about to be invalidated leaves no value behind that.
    if (ordered[index].how == mode::write && uses[index].how != mode::write)
      (void)plainly_forget_value(*uses[index].target);
  }
  linked.self.uncounted = true;
  for (const use& each : uses) {
    if (each.how != mode::read) write_through(state_of(*each.target));
    drop_claim(state_of(*each.target));
  }
  data_turn* served = nullptr;
  if (request != nullptr) {
    const std::lock_guard held(edges_lock());
    served = seek_loan(*request);
  }
  if (request != nullptr && served == nullptr && linked.hold != 0) must_wait();
  runtime.flow().launch(linked);
  data_turn::begin(served);
}

loan_request* request_in(node& blocked) {
  return blocked.type == &type_of_operation<turn_operation>
             ? operation_of<turn_operation>(blocked).request.get()
             : nullptr;
}

bool pass_start(barrier& start, node& ready) {
  return pass_barrier(
      start, ready, [&] { return start.try_pass(); }, &node_hold::before_start);
}

bool pass_end(barrier& end, node& executed) {
  return pass_barrier(
      end, executed, [&] { return end.missing <= 0; }, &node_hold::before_finish);
}

const std::list<loan_request*>& open_requests() { return request_list(); }

const std::list<barrier*>& stopped_barriers() { return barrier_list(); }

data_turn* withdraw(loan_request& request) {
  if (request.asker == nullptr) return nullptr;
  state_of(*request.uses.front().target).borrowers.erase(request.place);
  request_list().erase(request.place_among_all);
  return std::exchange(request.asker, nullptr);
}

}  // namespace sidus::detail::capi
