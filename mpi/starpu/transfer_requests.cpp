#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

constexpr operation_type silent_transfer = describe_c_transfer<c_transfer>(false);
constexpr operation_type calling_transfer = describe_c_transfer<c_transfer>(true);

std::atomic<std::size_t>* counter_of(const mpi_call& call, const transfer_request& wanted) {
  return wanted.sending
             ? call.now.counter_for(call.ranks.initial_ranks[static_cast<std::size_t>(wanted.peer)])
             : nullptr;
}

void hand_to_transport(const mpi_call& call, const transfer_request& wanted, c_transfer& linked) {
  receive_queue& queue = call.cluster().receives();
  if (wanted.sending) {
    queue.before_send(call.ranks, wanted.peer);
  } else if (queue.may_hold_back(call.ranks)) {
    linked.queue = &queue;
    return queue.submit(linked.place, linked, call.ranks,
                        wanted.peer == MPI_ANY_SOURCE ? any_source : wanted.peer);
  }
  call.cluster().messages().carrier().submit(linked);
}

}  // namespace

bool streams_with_current_lengths(node& self) {
  auto& operation = operation_of<c_transfer>(self);
  const handle_state& handle = state_of(*operation.target);
  if (!operation.image && handle.is_resized()) [[unlikely]]
    operation.image = make_resized_packer(handle, operation.sent_bytes, operation.counter);
  return operation.streams();
}

c_transfer make_transfer(const mpi_call& call, const transfer_request& wanted) {
  const int peer = wanted.peer == MPI_ANY_SOURCE && !wanted.sending
                       ? any_source
                       : call.ranks.in_cluster(wanted.peer, call.function);
  c_transfer operation{{.target = wanted.handle->target,
                        .route = {wanted.tag, peer, call.ranks.space},
                        .sending = wanted.sending,
                        .synchronous = wanted.synchronous,
                        .may_be_short = true,
                        .priority = wanted.priority},
                       wanted.done};
  operation.stamp = wanted.stamp;
  operation.replaces = wanted.copy;
  if (wanted.copy != nullptr) operation.stamp_to = &wanted.copy->arrived_stamp;
  std::size_t* const sent_bytes =
      wanted.sending && wanted.outcome != nullptr ? &wanted.outcome->bytes : nullptr;
  if (!wanted.sending) operation.outcome = wanted.outcome;
  if (operation.target->interface->manages_devices) {
    operation.image = make_packer(call, wanted.handle, sent_bytes, counter_of(call, wanted));
  } else {
    operation.sent_bytes = sent_bytes;
    operation.counter = counter_of(call, wanted);
    if (sent_bytes != nullptr) *sent_bytes = operation.target->bytes();
  }
  return operation;
}

task_ref post(const mpi_call& call, const transfer_request& wanted) {
  handle_state& handle = checked(wanted.handle, call.function);
  if (wanted.peer == MPI_PROC_NULL) [[unlikely]] {
    if (wanted.done.function != nullptr) wanted.done.function(wanted.done.argument);
    return {};
  }
  use what = prepare(&handle, wanted.sending ? mode::read : mode::write, call.function);
  c_transfer operation = make_transfer(call, wanted);
  if (operation.counter != nullptr) *operation.counter += what.target->bytes();
  if (!wanted.ordered) {
    ++handle.claims;
    operation.claimed = &handle;
    what.how = loosened(what.how);
  }
  const bool calls_back = wanted.done.function != nullptr || !wanted.ordered || operation.outcome != nullptr;
  return guarded(
      [&] {
        message_port& port = call.cluster().messages();
        port.require_open(nowhere);
        const linked_node linked =
            call.now.runtime.submissions().link({label(wanted.sending ? "send" : "receive", nowhere),
                                                 calls_back ? &calling_transfer : &silent_transfer,
                                                 &operation,
                                                 {&what, 1},
                                                 0},
                                                0);
        // Once it is launched, its callback may end the handle.
        if (!wanted.sending && wanted.ordered) write_through(handle);
        auto& closure = operation_of<c_transfer>(linked.self);
        if (wanted.find_version != nullptr)
          closure.version = wanted.find_version(handle, ref_to(linked.self));
        hand_to_transport(call, wanted, closure);
        const task_ref posted = ref_of(call.now.runtime.flow().launch(linked));
        port.poll_if_funneled();
        return posted;
      },
      call.function);
}

void wait_for_request(layer& now, task_ref posted, const char* function) {
  if (posted.block == nullptr) return;
  require_may_wait_for_ranks(function);
  const watched_wait watched(now.runtime.stalls(), function, nowhere);
  now.runtime.waits().for_task(posted, wait_style::polling);
  now.leave_mpi();
}

void countdown::arrive(void* shared) {
  auto* const counted = static_cast<count*>(shared);
  if (--counted->left != 0) return;
  const c_callback last = counted->last;
  delete counted;
  last.function(last.argument);
}

}  // namespace sidus::detail::capi
