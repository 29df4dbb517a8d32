#include "communicator_names.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "net/mpi_lifetime.hpp"
#include "shared_wire.hpp"

namespace sidus::detail::capi {
namespace {

/// Names are never freed, since nobody waits for their sends to end. The caller holds `mpi_lock`.
const std::uint64_t& new_communicator_name() {
  static auto& names = *new std::deque<std::uint64_t>;
  // The program's own spaces are multiples of 4. The world and the initial communicator have those below 12.
  return names.emplace_back(12 + 4 * names.size());
}

}  // namespace

std::shared_ptr<communicator_names> communicator_names::of(MPI_Comm ranks, int peers) {
  static int key = MPI_KEYVAL_INVALID;
  if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key, nullptr);
  std::shared_ptr<communicator_names>* kept = nullptr;
  int found = 0;
  MPI_Comm_get_attr(ranks, key, static_cast<void*>(&kept), &found);
  if (found == 0) {
    kept = new std::shared_ptr(std::make_shared<communicator_names>(ranks, peers));
    MPI_Comm_set_attr(ranks, key, kept);
  }
  return *kept;
}

communicator_names::communicator_names(MPI_Comm ranks, int peers)
    : ranks_(ranks),
      tag_(std::max(first_shared_tag() - 1, 0)),
      own_(new_communicator_name()),
      theirs_(static_cast<std::size_t>(peers)),
      is_sent_(static_cast<std::size_t>(peers)),
      awaiting_(static_cast<std::size_t>(peers)) {}

int communicator_names::forget(MPI_Comm /*ranks*/, int /*key*/, void* kept, void* /*extra*/) {
  const std::unique_ptr<std::shared_ptr<communicator_names>> owned(
      static_cast<std::shared_ptr<communicator_names>*>(kept));
  communicator_names& self = **owned;
  const std::lock_guard held(mpi_lock());
  // MPI_Finalize frees MPI_COMM_SELF, whose names then matter no longer.
  if (self.ranks_ != MPI_COMM_SELF) {
    self.receive();
    for (int rank = 0; std::cmp_not_equal(rank, self.theirs_.size()); ++rank) {
      if (self.given_by(rank) != 0 || !self.is_awaited(rank)) continue;
      late_name& late = self.late_.emplace_back(late_name{rank});
      MPI_Irecv(&late.name, 1, MPI_UINT64_T, rank, self.tag_, self.ranks_, &late.request);
    }
  }
  self.ranks_ = MPI_COMM_NULL;
  return MPI_SUCCESS;
}

void communicator_names::send_to(int rank) {
  if (ranks_ == MPI_COMM_NULL || is_sent_[static_cast<std::size_t>(rank)].exchange(true)) return;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(&own_, 1, MPI_UINT64_T, rank, tag_, ranks_, &request);
  MPI_Request_free(&request);
}

void communicator_names::cancel_unawaited() {
  for (auto late = late_.begin(); late != late_.end();) {
    if (is_awaited(late->rank)) {
      ++late;
      continue;
    }
    MPI_Cancel(&late->request);
    MPI_Wait(&late->request, MPI_STATUS_IGNORE);
    late = late_.erase(late);
  }
}

void communicator_names::receive() {
  for (auto late = late_.begin(); late != late_.end();) {
    int has_come = 0;
    MPI_Test(&late->request, &has_come, MPI_STATUS_IGNORE);
    if (has_come == 0) {
      ++late;
      continue;
    }
    theirs_[static_cast<std::size_t>(late->rank)] = late->name;
    ++received_;
    late = late_.erase(late);
  }
  while (ranks_ != MPI_COMM_NULL) {
    int has_come = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, tag_, ranks_, &has_come, &message, &status);
    if (has_come == 0) return;
    std::uint64_t name = 0;
    MPI_Mrecv(&name, 1, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
    theirs_[static_cast<std::size_t>(status.MPI_SOURCE)] = name;
    ++received_;
  }
}

}  // namespace sidus::detail::capi
