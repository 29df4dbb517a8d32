#pragma once

// A forked child that calls starpu_init must not meet the state of its parent's session, and cannot shut that
// session down either, so the state is left behind and made afresh.

#include <mutex>
#include <vector>

namespace sidus::detail::capi {

struct renewal_list {
  std::mutex lock;
  std::vector<void (*)()> calls;
};

inline renewal_list& renewals() {
  static renewal_list& all = *new renewal_list;
  return all;
}

/// The one `State` of the C API in this process. It is never destroyed, since programs shut down from their
/// own exit handlers.
template <class State>
State& process_state() {
  static State* only = [] {
    const std::lock_guard held(renewals().lock);
    renewals().calls.push_back([] { only = new State; });
    return new State;
  }();
  return *only;
}

/// In a child, before its own session starts.
inline void renew_process_state() {
  std::unique_lock held(renewals().lock);
  const std::vector<void (*)()> calls = renewals().calls;
  held.unlock();
  for (const auto renew : calls) renew();
}

}  // namespace sidus::detail::capi
