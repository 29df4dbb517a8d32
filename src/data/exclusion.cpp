#include "data/exclusion.hpp"

namespace sidus::detail {

bool exclusion::enter(node& task) {
  const std::lock_guard held(lock_);
  return try_enter(task);
}

memory_id exclusion::device_to_follow(node& task) {
  const std::lock_guard held(lock_);
  memory_id found = memory_id::host;
  for_each_handle(task, [&](const data& target) {
    if (target.issued_commuters == 0 || target.commuters_on == found) return;
    found = found == memory_id::host ? target.commuters_on : several_devices;
  });
  return found;
}

node_list exclusion::wait_for_issued(node& task) {
  const std::lock_guard held(lock_);
  data* busy = nullptr;
  for_each_handle(task, [&](data& target) { busy = target.issued_commuters != 0 ? &target : busy; });
  node_list entered = busy != nullptr ? release(task) : node_list();
  (busy != nullptr ? busy->waiting_for_issued : entered).push(task);
  return entered;
}

node_list exclusion::hand_on(node& task, memory_id device) {
  const std::lock_guard held(lock_);
  for_each_handle(task, [&](data& target) {
    ++target.issued_commuters;
    target.commuters_on = device;
  });
  return release(task);
}

node_list exclusion::leave(node& task) {
  const bool was_issued = has_started(ref_to(task));
  const std::lock_guard held(lock_);
  for_each_handle(task, [&](data& target) {
    if (!was_issued || --target.issued_commuters != 0) return;
    while (node* waiting = target.waiting_for_issued.pop()) target.waiting_commuters.push(*waiting);
  });
  return release(task);
}

bool exclusion::try_enter(node& task) {
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    if (excludes(access) && target.commuter != nullptr && target.commuter != &task) {
      target.waiting_commuters.push(task);
      return false;
    }
  }
  for_each_handle(task, [&](data& target) { target.commuter = &task; });
  return true;
}

node_list exclusion::release(node& task) {
  for_each_handle(task, [&](data& target) {
    if (target.commuter == &task) target.commuter = nullptr;
  });
  node_list entered;
  for_each_handle(task, [&](data& target) {
    while (target.commuter == nullptr && !target.waiting_commuters.empty()) {
      node& next = *target.waiting_commuters.pop();
      if (try_enter(next)) entered.push(next);
    }
  });
  return entered;
}

}  // namespace sidus::detail
