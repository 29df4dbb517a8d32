#include "transfer_requests.hpp"

namespace sidus::detail::capi {
namespace {

struct c_transfer : transfer {
  void ended(const std::exception_ptr& abandoned) const {
    if (outcome != nullptr) *outcome = {route.peer, received_bytes};
    if (claimed != nullptr) drop_claim(*claimed);
    if (!abandoned && done.function != nullptr) done.function(done.argument);
  }

  c_callback done;
  /// The handle of a transfer that its end does not otherwise wait for.
  handle_state* claimed = nullptr;
  /// For a receive.
  envelope* outcome = nullptr;
};

/// Asked when its turn comes, and so after the kernels that may have changed the handle's lengths.
bool streams_with_current_lengths(node& self) {
  auto& operation = operation_of<c_transfer>(self);
  const handle_state& handle = state_of(*operation.target);
  if (!operation.packed_by && handle.is_resized()) [[unlikely]]
    operation.packed_by = make_resized_packer(handle);
  return operation.streams();
}

/// A callback makes a worker give up the successor that it would have run itself.
constexpr operation_type describe_transfer(bool calls_back) {
  operation_type type = describe_operation<c_transfer>();
  type.is_programs = true;
  type.streams = streams_with_current_lengths;
  if (!calls_back) type.callback = nullptr;
  return type;
}
constexpr operation_type silent_transfer = describe_transfer(false);
constexpr operation_type calling_transfer = describe_transfer(true);

}  // namespace

task_ref post(const mpi_call& call, const transfer_request& wanted) {
  handle_state& handle = checked(wanted.handle, call.function);
  if (wanted.peer == MPI_PROC_NULL) [[unlikely]] {
    if (wanted.done.function != nullptr) wanted.done.function(wanted.done.argument);
    return {};
  }
  const int peer = wanted.peer == MPI_ANY_SOURCE && !wanted.sending
                       ? any_source
                       : call.ranks.in_cluster(wanted.peer, call.function);
  use what = prepare(&handle, wanted.sending ? mode::read : mode::write, call.function);
  c_transfer operation{{.target = what.target,
                        .route = {wanted.tag, peer, call.ranks.space},
                        .sending = wanted.sending,
                        .synchronous = wanted.synchronous,
                        .may_be_short = true,
                        .priority = wanted.priority},
                       wanted.done};
  std::atomic<std::size_t>* const counter =
      wanted.sending ? call.now.counter_for(call.ranks.initial_ranks[static_cast<std::size_t>(wanted.peer)])
                     : nullptr;
  std::size_t* const sent_bytes =
      wanted.sending && wanted.outcome != nullptr ? &wanted.outcome->bytes : nullptr;
  if (!wanted.sending) operation.outcome = wanted.outcome;
  if (what.target->foreign) {
    operation.packed_by = make_packer(call, &handle, sent_bytes, counter);
  } else {
    if (sent_bytes != nullptr) *sent_bytes = what.target->bytes();
    if (counter != nullptr) *counter += what.target->bytes();
  }
  if (!wanted.ordered) {
    ++handle.claims;
    operation.claimed = &handle;
    what.how = loosened(what.how);
  }
  const bool calls_back = wanted.done.function != nullptr || !wanted.ordered || operation.outcome != nullptr;
  return guarded(
      [&] {
        call.cluster().require_open(nowhere);
        const linked_node linked = call.now.runtime.link({label(wanted.sending ? "send" : "receive", nowhere),
                                                          calls_back ? &calling_transfer : &silent_transfer,
                                                          &operation,
                                                          {&what, 1},
                                                          0},
                                                         0);
        // Once it is launched, its callback may end the handle.
        if (!wanted.sending && wanted.ordered) write_through(handle);
        return ref_of(call.cluster().carry(linked, operation_of<c_transfer>(linked.self)));
      },
      call.function);
}

void wait_for_request(layer& now, task_ref posted, const char* function) {
  if (posted.block == nullptr) return;
  require_may_wait_for_ranks(function);
  const watched_wait watched(now.runtime.stalls(), function, nowhere);
  now.runtime.wait_for(posted, wait_style::polling);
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
