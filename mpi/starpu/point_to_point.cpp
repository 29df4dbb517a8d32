// The sends and receives that a program asks for.

#include <memory>

#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

struct open_request {
  open_request(const mpi_call& call, transfer_request wanted)
      : peer(wanted.peer), tag(wanted.tag), port(call.cluster().messages()) {
    if (peer == MPI_ANY_SOURCE) sources = call.ranks.shared_from_this();
    wanted.outcome = &outcome;
    posted = post(call, wanted);
  }

  void describe(MPI_Status* status) const {
    if (status == MPI_STATUS_IGNORE || status == nullptr) return;
    status->MPI_SOURCE =
        sources
            ? static_cast<int>(std::ranges::find(sources->members, outcome.peer) - sources->members.begin())
            : peer;
    status->MPI_TAG = static_cast<int>(tag);
    status->MPI_ERROR = MPI_SUCCESS;
    const auto held = enter_mpi();
    MPI_Status_set_cancelled(status, 0);
    MPI_Status_set_elements_x(status, MPI_BYTE, static_cast<MPI_Count>(outcome.bytes));
  }

  int peer;
  std::int64_t tag;
  message_port& port;
  /// Set for a receive from any source.
  std::shared_ptr<const communicator> sources;
  envelope outcome;
  task_ref posted;
};

int exchange_now(const mpi_call& call, const transfer_request& wanted, MPI_Status* status) {
  require_may_wait_for_ranks(call.function);
  if (status == MPI_STATUS_IGNORE) {
    wait_for_request(call.now, post(call, wanted), call.function);
    return 0;
  }
  const open_request pending(call, wanted);
  wait_for_request(call.now, pending.posted, call.function);
  pending.describe(status);
  return 0;
}

int begin_request(const mpi_call& call, const transfer_request& wanted, starpu_mpi_req* request) {
  if (request == nullptr) refuse(call.function, "the pointer to the request is NULL");
  *request = new open_request(call, wanted);
  return 0;
}

/// Null if it has ended already, which is no mistake in MPI either.
open_request* request_at(starpu_mpi_req* request, const char* function = __builtin_FUNCTION()) {
  if (request == nullptr) refuse(function, "the pointer to the request is NULL");
  return static_cast<open_request*>(*request);
}

void end_request(starpu_mpi_req* request, MPI_Status* status) {
  const std::unique_ptr<open_request> over(static_cast<open_request*>(std::exchange(*request, nullptr)));
  if (over) over->describe(status);
}

int detach(const mpi_call& call, const transfer_request& wanted) {
  call.now.runtime.pace().before_transfer();
  post(call, wanted);
  return 0;
}

c_callback unlocking(starpu_tag_t tag) {
  static_assert(sizeof(starpu_tag_t) <= sizeof(void*));
  return {[](void* word) { starpu_tag_notify_from_apps(reinterpret_cast<std::uintptr_t>(word)); },
          reinterpret_cast<void*>(tag)};
}

int detach_all(bool sending, unsigned count, starpu_data_handle_t* handles, const int* peers,
               const starpu_mpi_tag_t* tags, const int* priorities, const MPI_Comm* comms,
               starpu_tag_t unlocked, const char* function = __builtin_FUNCTION()) {
  countdown all(unlocking(unlocked));
  for (unsigned index = 0; index != count; ++index) {
    post(mpi_call(comms[index], function), {handles[index], sending, peers[index], tags[index],
                                            priorities != nullptr ? priorities[index] : 0, all.one_more()});
  }
  return 0;
}

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_send(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm) {
  return exchange_now(mpi_call(comm), {handle, true, dest, tag}, MPI_STATUS_IGNORE);
}

int starpu_mpi_send_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                         MPI_Comm comm) {
  return exchange_now(mpi_call(comm), {handle, true, dest, tag, priority}, MPI_STATUS_IGNORE);
}

int starpu_mpi_recv(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, MPI_Comm comm,
                    MPI_Status* status) {
  return exchange_now(mpi_call(comm), {handle, false, source, tag}, status);
}

int starpu_mpi_recv_prio(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, int priority,
                         MPI_Comm comm, MPI_Status* status) {
  return exchange_now(mpi_call(comm), {handle, false, source, tag, priority}, status);
}

int starpu_mpi_isend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                     MPI_Comm comm) {
  return begin_request(mpi_call(comm), {handle, true, dest, tag}, request);
}

int starpu_mpi_isend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                          starpu_mpi_tag_t tag, int priority, MPI_Comm comm) {
  return begin_request(mpi_call(comm), {handle, true, dest, tag, priority}, request);
}

int starpu_mpi_issend(starpu_data_handle_t handle, starpu_mpi_req* request, int dest, starpu_mpi_tag_t tag,
                      MPI_Comm comm) {
  return begin_request(mpi_call(comm), {handle, true, dest, tag, 0, {}, true}, request);
}

int starpu_mpi_issend_prio(starpu_data_handle_t handle, starpu_mpi_req* request, int dest,
                           starpu_mpi_tag_t tag, int priority, MPI_Comm comm) {
  return begin_request(mpi_call(comm), {handle, true, dest, tag, priority, {}, true}, request);
}

int starpu_mpi_irecv(starpu_data_handle_t handle, starpu_mpi_req* request, int source, starpu_mpi_tag_t tag,
                     MPI_Comm comm) {
  return begin_request(mpi_call(comm), {handle, false, source, tag}, request);
}

int starpu_mpi_wait(starpu_mpi_req* request, MPI_Status* status) {
  if (const open_request* pending = request_at(request))
    wait_for_request(current_layer(), pending->posted, __func__);
  end_request(request, status);
  return 0;
}

int starpu_mpi_test(starpu_mpi_req* request, int* flag, MPI_Status* status) {
  const open_request* const pending = request_at(request);
  const bool is_real = pending != nullptr && pending->posted.block != nullptr;
  layer& now = current_layer();
  *flag = !is_real || pending->port.test(pending->posted) ? 1 : 0;
  if (*flag == 0) return 0;
  if (now.outer_cluster && !mpi_endpoint::is_polling()) now.leave_mpi();
  end_request(request, status);
  return 0;
}

int starpu_mpi_isend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm,
                              void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, true, dest, tag, 0, {callback, argument}});
}

int starpu_mpi_isend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                                   MPI_Comm comm, void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, true, dest, tag, priority, {callback, argument}});
}

int starpu_mpi_issend_detached(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, MPI_Comm comm,
                               void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, true, dest, tag, 0, {callback, argument}, true});
}

int starpu_mpi_issend_detached_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag, int priority,
                                    MPI_Comm comm, void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, true, dest, tag, priority, {callback, argument}, true});
}

int starpu_mpi_irecv_detached(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag, MPI_Comm comm,
                              void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, false, source, tag, 0, {callback, argument}});
}

int starpu_mpi_irecv_detached_prio(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag,
                                   int priority, MPI_Comm comm, void (*callback)(void*), void* argument) {
  return detach(mpi_call(comm), {handle, false, source, tag, priority, {callback, argument}});
}

int starpu_mpi_irecv_detached_sequential_consistency(starpu_data_handle_t handle, int source,
                                                     starpu_mpi_tag_t tag, MPI_Comm comm,
                                                     void (*callback)(void*), void* argument,
                                                     int sequential_consistency) {
  // A handle without a sequential order has only turns, and a receive still takes its own.
  const bool ordered = sequential_consistency != 0 || !checked(handle).sequential;
  return detach(mpi_call(comm), {handle, false, source, tag, 0, {callback, argument}, false, ordered});
}

int starpu_mpi_isend_detached_unlock_tag(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                         MPI_Comm comm, starpu_tag_t unlocked) {
  return detach(mpi_call(comm), {handle, true, dest, tag, 0, unlocking(unlocked)});
}

int starpu_mpi_isend_detached_unlock_tag_prio(starpu_data_handle_t handle, int dest, starpu_mpi_tag_t tag,
                                              int priority, MPI_Comm comm, starpu_tag_t unlocked) {
  return detach(mpi_call(comm), {handle, true, dest, tag, priority, unlocking(unlocked)});
}

int starpu_mpi_irecv_detached_unlock_tag(starpu_data_handle_t handle, int source, starpu_mpi_tag_t tag,
                                         MPI_Comm comm, starpu_tag_t unlocked) {
  return detach(mpi_call(comm), {handle, false, source, tag, 0, unlocking(unlocked)});
}

int starpu_mpi_isend_array_detached_unlock_tag(unsigned count, starpu_data_handle_t* handles, int* dests,
                                               starpu_mpi_tag_t* tags, MPI_Comm* comms,
                                               starpu_tag_t unlocked) {
  return detach_all(true, count, handles, dests, tags, nullptr, comms, unlocked);
}

int starpu_mpi_isend_array_detached_unlock_tag_prio(unsigned count, starpu_data_handle_t* handles, int* dests,
                                                    starpu_mpi_tag_t* tags, int* priorities, MPI_Comm* comms,
                                                    starpu_tag_t unlocked) {
  return detach_all(true, count, handles, dests, tags, priorities, comms, unlocked);
}

int starpu_mpi_irecv_array_detached_unlock_tag(unsigned count, starpu_data_handle_t* handles, int* sources,
                                               starpu_mpi_tag_t* tags, MPI_Comm* comms,
                                               starpu_tag_t unlocked) {
  return detach_all(false, count, handles, sources, tags, nullptr, comms, unlocked);
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
