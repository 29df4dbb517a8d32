// Read-only copies of a handle. Those that are asked for between two writes are one handle, given out again.

#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

/// Guards the links between originals and their duplicates, and the counts of aliases.
constinit std::mutex duplicates_lock;

void unlink_duplicate(handle_state& original) {
  if (handle_state* const copy = original.duplicate.exchange(nullptr)) copy->duplicate_of = nullptr;
  original.note_change();
}

/// Whether every later write to the handle is prepared, as it is submitted.
bool shows_its_writes(const handle_state& handle) {
  return handle.sequential && handle.parent == nullptr && handle.plans.empty() && !handle.lent &&
         !handle.is_named_in_cpp;
}

handle_state* take_alias(handle_state& original) {
  const std::lock_guard held(duplicates_lock);
  handle_state* const copy = shows_its_writes(original) ? original.duplicate.load() : nullptr;
  if (copy != nullptr) ++copy->aliases;
  return copy;
}

}  // namespace

void forget_duplicate(handle_state& original) {
  if (original.duplicate == nullptr) return;
  const std::lock_guard held(duplicates_lock);
  unlink_duplicate(original);
}

bool drop_alias(handle_state& handle) {
  if (!handle.is_duplicate) return false;
  const std::lock_guard held(duplicates_lock);
  if (handle.aliases-- != 0) return true;
  if (handle.duplicate_of != nullptr) unlink_duplicate(*handle.duplicate_of);
  return false;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_data_dup_ro(starpu_data_handle_t* copy, starpu_data_handle_t from, int asynchronous) {
  if (copy == nullptr) refuse(__func__, "the place for the handle is NULL");
  if (handle_state* const alias = take_alias(checked(from))) {
    *copy = alias;
    if (asynchronous != 0) return 0;
    starpu_data_acquire_on_node(alias, STARPU_ACQUIRE_NO_NODE, STARPU_R);
    starpu_data_release_on_node(alias, STARPU_ACQUIRE_NO_NODE);
    return 0;
  }
  starpu_data_register_same(copy, from);
  if (const int status = starpu_data_cpy(*copy, from, asynchronous, nullptr, nullptr); status != 0) {
    starpu_data_unregister_submit(std::exchange(*copy, nullptr));
    return status;
  }
  const std::lock_guard held(duplicates_lock);
  if (!shows_its_writes(*from)) return 0;
  unlink_duplicate(*from);
  (*copy)->is_duplicate = true;
  (*copy)->duplicate_of = from;
  from->duplicate = *copy;
  from->note_change();
  return 0;
}
