#include "cluster/message_port.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "cluster/membership.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {
namespace {

std::atomic<std::uint64_t> last_serial{0};

struct transfer_with_callback : transfer {
  void ended(const std::exception_ptr& thrown) const { done.function(thrown); }
  transfer_callback done;
};

}  // namespace

message_port::message_port(engine& runtime, thread_support threading)
    : runtime_(runtime), threading_(threading), serial_(++last_serial) {}

void message_port::open(int ranks, std::unique_ptr<network> line, const transport_options& options) {
  rank_ = options.rank;
  size_ = ranks;
  transport_ = std::make_unique<transport>(runtime_, std::move(line), size_, options);
}

void message_port::shut(const std::set<std::string>& reported) {
  const auto held = enter_mpi();
  for (std::string& text : transport_->unmatched_messages(false)) {
    if (!reported.contains(text)) (void)runtime_.failures().add(std::move(text));
  }
  with_context_of(runtime_, context_for_mpi(runtime_), [this] { transport_.reset(); });
}

task message_port::transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag,
                                   transfer_callback done, std::source_location where,
                                   mpi::send_options how) {
  require_open(where);
  if (recording_state* const open = open_recording(*this, label("a message", where))) {
    const label call(!what.empty() && what.front().how == mode::read ? "send" : "receive", where);
    runtime_.factory().check(what, call);
    require_rank(peer, "a message's other end", where);
    return open->add_action(recorded_step::role::message, call, what,
                            [=, this, kept = std::vector(what.begin(), what.end())] {
                              transfer_by_tag(kept, peer, tag, done, where, how);
                            });
  }
  runtime_.pace().before_transfer();
  if (what.empty()) return runtime_.own_tasks().join({}, where, std::move(done.function));
  const bool sending = what.front().how == mode::read;
  if (!has_rank(peer)) {
    require_rank(peer,
                 fmt::format("the {} of \"{}\" with tag {}", sending ? "destination" : "source",
                             name_of(what.front().target), tag),
                 where);
  }
  const auto plain = [&](const use& each) {
    return transfer{.target = each.target,
                    .route = {tag, peer},
                    .sending = sending,
                    .synchronous = how.synchronous,
                    .priority = how.priority};
  };
  task posted;
  if (what.size() == 1) {
    posted = runtime_.flow().launch(
        done.function ? link(transfer_with_callback{plain(what.front()), std::move(done)}, where)
                      : link(plain(what.front()), where));
  } else {
    // Either all of the messages are posted or none.
    const label user(sending ? "send" : "receive", where);
    runtime_.factory().check(what, user);
    for (const use& each : what) runtime_.plans().check({&each, 1}, user);
    std::vector<task> parts;
    parts.reserve(what.size());
    const std::lock_guard held(submission_lock());
    for (const use& each : what) parts.push_back(runtime_.flow().launch(link(plain(each), where)));
    posted = runtime_.own_tasks().join(parts, where, std::move(done.function));
  }
  poll_if_funneled();
  return posted;
}

void message_port::wait_for(task_ref transfer, std::source_location where) {
  if (!closed_) {
    require_may_wait_for_messages(where);
    const watched_wait watched(runtime_.stalls(), "a wait for a message", where);
    runtime_.waits().for_task(transfer, wait_style::polling);
    leave_mpi();
  }
  runtime_.failures().rethrow(transfer);
}

bool message_port::test(task_ref transfer) {
  if (closed_) return true;
  runtime_.waits().poll_once();
  return is_done(transfer) && has_left_mpi();
}

bool message_port::has_left_mpi() const {
  return threading_ == thread_support::multiple || transport_->has_open_work() || !transport_->active();
}

void message_port::leave_mpi() {
  runtime_.waits().until([&] { return has_left_mpi(); }, wait_style::polling);
}

void message_port::poll_if_funneled() {
  if (threading_ == thread_support::funneled && !this_thread.inside_runtime && transport_->active())
    runtime_.waits().poll_once();
}

void message_port::require_open(std::source_location where) const {
  if (closed_) misuse(where, "the cluster is closed: it or its runtime was destroyed, or MPI was finalised");
}

void message_port::require_may_wait_for_messages(std::source_location where) const {
  require_may_wait(where);
  require_not_recording(*this, label("a wait", where));
  require_open(where);
  if (!may_call_mpi()) {
    misuse(where, "at this MPI thread level, only the thread that started MPI may wait for messages");
  }
  if (is_paused_by_this_thread())
    misuse(where, "this thread holds a scoped_pause, so a wait for messages would never end");
}

void message_port::require_rank(int rank, std::string_view role, std::source_location where) const {
  if (!has_rank(rank))
    misuse(where, fmt::format("{} is rank {}, but the cluster's ranks are 0 to {}", role, rank, size_ - 1));
}

}  // namespace sidus::detail
