#include "starpu/tasks/loans.hpp"

#include <algorithm>

#include "starpu/core/inherited.hpp"

namespace sidus::detail::capi {
namespace {

bool is_exclusive(node_access access) {
  return access.how() == mode::write || access.how() == mode::read_write;
}

std::list<loan_request*>& request_list() { return process_state<std::list<loan_request*>>(); }

job* grant_loan(job& lender, loan_request& request) {
  const auto is_on_offer = [&](const use& each) {
    return state_of(*each.target).lender == &lender &&
           (each.how == mode::write || each.target->status.load() != 0);
  };
  if (lender.has_lent || !std::ranges::all_of(request.uses, is_on_offer) || !hold_back(lender))
    return nullptr;
  lender.has_lent = true;
  request.asker->lenders.push_back(&lender);
  return withdraw(request);
}

}  // namespace

const std::list<loan_request*>& open_requests() { return request_list(); }

bool hold_back(job& lender) {
  if (lender.is_ending) return ++lender.end_holds != 0;
  return lender.add_missing();
}

job* seek_loan(loan_request& fresh) {
  static std::uint64_t last_serial = 0;
  fresh.serial = ++last_serial;
  fresh.place_among_all = request_list().insert(request_list().end(), &fresh);
  handle_state& first = state_of(*fresh.uses.front().target);
  fresh.place = first.borrowers.insert(first.borrowers.end(), &fresh);
  return first.lender != nullptr ? grant_loan(*first.lender, fresh) : nullptr;
}

job* withdraw(loan_request& request) {
  if (request.asker == nullptr) return nullptr;
  state_of(*request.uses.front().target).borrowers.erase(request.place);
  request_list().erase(request.place_among_all);
  return std::exchange(request.asker, nullptr);
}

job* begin_lending(job& waiting) {
  for (const node_access access : waiting.self->accesses()) {
    if (!is_exclusive(access)) continue;
    state_of(data_of(access)).lender = &waiting;
    waiting.lends = true;
  }
  return lend(waiting);
}

job* lend(job& lender) {
  for (const node_access access : lender.self->accesses()) {
    if (!is_exclusive(access)) continue;
    for (loan_request* each : state_of(data_of(access)).borrowers) {
      if (job* borrower = grant_loan(lender, *each)) return borrower;
    }
  }
  return nullptr;
}

void end_lending(job& lender) {
  if (!std::exchange(lender.lends, false)) return;
  for (const node_access access : lender.self->accesses()) {
    if (is_exclusive(access)) state_of(data_of(access)).lender = nullptr;
  }
}

}  // namespace sidus::detail::capi
