#include "communicators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "net/mpi_lifetime.hpp"
#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

std::uint64_t hash_of_group(const std::vector<int>& processes) {
  std::uint64_t mixed = 0;
  for (const int member : processes) {
    mixed = (mixed + 1) * 0x9E3779B97F4A7C15U;
    mixed = ((mixed ^ mixed >> 29) + static_cast<std::uint64_t>(member)) * 0xC2B2AE3D27D4EB4FU;
  }
  return mixed;
}

/// Each member's rank in another group, or -1.
std::vector<int> ranks_in(MPI_Group group, MPI_Group other) {
  int size = 0;
  MPI_Group_size(group, &size);
  std::vector<int> own(static_cast<std::size_t>(size));
  std::iota(own.begin(), own.end(), 0);
  if (group == other) return own;
  std::vector<int> translated(own.size());
  MPI_Group_translate_ranks(group, size, own.data(), other, translated.data());
  std::ranges::replace(translated, MPI_UNDEFINED, -1);
  return translated;
}

}  // namespace

void communicator::refuse_rank(int other, const char* function) const {
  refuse(function,
         fmt::format("rank {} was named, but the communicator's ranks are 0 to {}", other, size - 1));
}

communicator_table::communicator_table(MPI_Comm initial) {
  const auto held = enter_mpi();
  MPI_Comm_group(initial, &everyone_);
  const std::vector<int> in_world = world_ranks_of(initial);
  MPI_Comm_group(std::ranges::count(in_world, MPI_UNDEFINED) == 0 ? MPI_COMM_WORLD : initial, &processes_);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key_, this);
  initial_ = describe(initial, "starpu_mpi_init");
  // The world's space is 0 on every rank, whichever communicator each has started on.
  if (initial != MPI_COMM_WORLD) initial_->space = 8;
  add(initial_);
}

communicator_table::~communicator_table() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0) return;
  const auto held = enter_mpi();
  while (!known_.empty()) MPI_Comm_delete_attr(known_.back()->handle, key_);
  MPI_Comm_free_keyval(&key_);
  MPI_Group_free(&everyone_);
  MPI_Group_free(&processes_);
}

int communicator_table::forget(MPI_Comm /*ranks*/, int /*key*/, void* entry, void* table) {
  auto& self = *static_cast<communicator_table*>(table);
  const std::lock_guard held(self.lock_);
  static_cast<communicator*>(entry)->handle = MPI_COMM_NULL;
  std::erase_if(self.known_, [&](const auto& each) { return each.get() == entry; });
  return MPI_SUCCESS;
}

std::shared_ptr<communicator> communicator_table::describe(MPI_Comm ranks, const char* function) const {
  auto fresh = std::make_shared<communicator>();
  fresh->handle = ranks;
  MPI_Comm_rank(ranks, &fresh->rank);
  MPI_Comm_size(ranks, &fresh->local_size);
  int between_groups = 0;
  MPI_Comm_test_inter(ranks, &between_groups);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(ranks, &group);
  if (between_groups != 0) {
    fresh->groups = hash_of_group(ranks_in(group, processes_));
    fresh->is_outside = std::ranges::count(ranks_in(group, everyone_), -1) != 0;
    MPI_Group_free(&group);
    MPI_Comm_remote_group(ranks, &group);
  }
  fresh->initial_ranks = ranks_in(group, everyone_);
  fresh->processes = ranks_in(group, processes_);
  MPI_Group_free(&group);
  if (std::ranges::count(fresh->processes, -1) != 0 && ranks != MPI_COMM_WORLD)
    refuse(function,
           "the communicator has processes of another MPI_COMM_WORLD; start the MPI layer on one that has "
           "them too");
  fresh->size = static_cast<int>(fresh->processes.size());
  fresh->groups += hash_of_group(fresh->processes);
  fresh->is_outside = fresh->is_outside || std::ranges::count(fresh->initial_ranks, -1) != 0;
  fresh->members = fresh->is_outside ? fresh->processes : fresh->initial_ranks;
  if (fresh->is_outside && ranks == MPI_COMM_WORLD)
    std::iota(fresh->members.begin(), fresh->members.end(), 0);
  return fresh;
}

void communicator_table::add(const std::shared_ptr<communicator>& fresh) {
  MPI_Comm_set_attr(fresh->handle, key_, fresh.get());
  const std::lock_guard held(lock_);
  known_.push_back(fresh);
}

const communicator* communicator_table::find(MPI_Comm ranks) {
  const std::lock_guard held(lock_);
  const auto found = std::ranges::find(known_, ranks, &communicator::handle);
  return found != known_.end() ? found->get() : nullptr;
}

const communicator& communicator_table::enrol(MPI_Comm ranks, const char* function) {
  if (const communicator* found = find(ranks)) return *found;
  if (ranks == MPI_COMM_NULL) refuse(function, "the communicator is MPI_COMM_NULL");
  const auto in_mpi = enter_mpi();
  if (const communicator* found = find(ranks)) return *found;
  const std::shared_ptr<communicator> fresh = describe(ranks, function);
  if (ranks != MPI_COMM_WORLD) {
    fresh->names = communicator_names::of(ranks, fresh->size);
    fresh->space = fresh->names->own();
  }
  add(fresh);
  return *fresh;
}

}  // namespace sidus::detail::capi
