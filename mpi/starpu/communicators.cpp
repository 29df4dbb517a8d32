#include "communicators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "layer.hpp"

namespace sidus::detail::capi {
namespace {

std::uint64_t space_of(const communicator& ranks) {
  std::uint64_t mixed = ranks.ordinal;
  for (const int member : ranks.members) {
    mixed = (mixed + 1) * 0x9E3779B97F4A7C15U;
    mixed = ((mixed ^ mixed >> 29) + static_cast<std::uint64_t>(member)) * 0xC2B2AE3D27D4EB4FU;
  }
  return mixed << 3 | 4U;
}

const communicator* known_communicator(MPI_Comm ranks) {
  return running_layer != nullptr ? running_layer->communicators.find(ranks) : nullptr;
}

}  // namespace

void communicator::refuse_rank(int other, const char* function) const {
  if (other >= 0 && other < size) {
    refuse(function,
           fmt::format("rank {} is outside the communicator that the MPI layer was started on", other));
  }
  refuse(function, fmt::format("rank {} was named, but the communicator's ranks are 0 to {}{}", other,
                               size - 1, other == MPI_ANY_SOURCE ? "; MPI_ANY_SOURCE is not offered" : ""));
}

communicator_table::communicator_table(MPI_Comm initial) {
  const auto held = enter_mpi();
  MPI_Comm_group(initial, &everyone_);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key_, this);
  initial_ = describe(initial);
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
}

int communicator_table::forget(MPI_Comm /*ranks*/, int /*key*/, void* entry, void* table) {
  auto& self = *static_cast<communicator_table*>(table);
  const std::lock_guard held(self.lock_);
  static_cast<communicator*>(entry)->handle = MPI_COMM_NULL;
  std::erase_if(self.known_, [&](const auto& each) { return each.get() == entry; });
  return MPI_SUCCESS;
}

std::shared_ptr<communicator> communicator_table::describe(MPI_Comm ranks) const {
  auto fresh = std::make_shared<communicator>();
  fresh->handle = ranks;
  MPI_Comm_rank(ranks, &fresh->rank);
  MPI_Comm_size(ranks, &fresh->size);
  std::vector<int> own(static_cast<std::size_t>(fresh->size));
  std::iota(own.begin(), own.end(), 0);
  fresh->members.resize(own.size());
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(ranks, &group);
  MPI_Group_translate_ranks(group, fresh->size, own.data(), everyone_, fresh->members.data());
  MPI_Group_free(&group);
  std::ranges::replace(fresh->members, MPI_UNDEFINED, -1);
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

const communicator& communicator_table::enrol(MPI_Comm ranks, bool on_request, const char* function) {
  if (const communicator* found = find(ranks)) return *found;
  if (ranks == MPI_COMM_NULL) refuse(function, "the communicator is MPI_COMM_NULL");
  const auto in_mpi = enter_mpi();
  if (const communicator* found = find(ranks)) return *found;
  int between_groups = 0;
  MPI_Comm_test_inter(ranks, &between_groups);
  if (between_groups != 0) refuse(function, "inter-communicators are not offered");

  const std::shared_ptr<communicator> fresh = describe(ranks);
  if (ranks != MPI_COMM_WORLD) {
    const auto is_twin = [&](const auto& other) {
      return other->ordinal == fresh->ordinal && other->members == fresh->members;
    };
    const std::lock_guard held(lock_);
    for (fresh->ordinal = 1; std::ranges::any_of(known_, is_twin);) ++fresh->ordinal;
  }
  if (fresh->ordinal > 1 && fresh->size > 1 && !on_request) {
    refuse(function,
           "another communicator in use has the same ranks as this one; give both to "
           "starpu_mpi_comm_register first, in the same order on each rank");
  }
  fresh->space = space_of(*fresh);
  add(fresh);
  return *fresh;
}

extern "C" {

int starpu_mpi_comm_register(MPI_Comm comm) {
  current_layer().communicators.enrol(comm, true, __func__);
  return 0;
}

// These take no `mpi_lock`, since the poller holds it while it calls the program's packing functions.

int starpu_mpi_comm_size(MPI_Comm comm, int* size) {
  const communicator* known = known_communicator(comm);
  if (known == nullptr) return MPI_Comm_size(comm, size);
  *size = known->size;
  return 0;
}

int starpu_mpi_comm_rank(MPI_Comm comm, int* rank) {
  const communicator* known = known_communicator(comm);
  if (known == nullptr) return MPI_Comm_rank(comm, rank);
  *rank = known->rank;
  return 0;
}

int starpu_mpi_world_size() {
  int size = 0;
  starpu_mpi_comm_size(MPI_COMM_WORLD, &size);
  return size;
}

int starpu_mpi_world_rank() {
  int rank = 0;
  starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

}  // extern "C"

}  // namespace sidus::detail::capi
