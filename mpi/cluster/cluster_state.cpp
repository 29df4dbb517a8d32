// One rank's start, end and waits.

#include "cluster/cluster_state.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {
namespace {

std::atomic<std::uint64_t> last_serial{0};

}  // namespace

std::recursive_mutex& submission_lock() {
  static std::recursive_mutex& lock =
      *new std::recursive_mutex;  // Static handles may end after it would have.
  return lock;
}

cluster_state::cluster_state(std::shared_ptr<engine> runtime, thread_support threading)
    : runtime_(std::move(runtime)), threading_(threading), serial_(++last_serial) {}

void cluster_state::open(std::shared_ptr<const roster> ranks, std::unique_ptr<network> line,
                         const transport_options& options) {
  rank_ = options.rank;
  size_ = static_cast<int>(ranks->members.size());
  transport_options named = options;
  if (recorder* trace = runtime_->trace())
    named.traced_as =
        trace->joined(ranks->identity, rank_, size_, rank_in_job() >= 0 ? rank_in_job() : rank_);
  home_ = std::make_shared<ownership_domain>(ownership_domain{std::move(ranks)});
  transport_ = std::make_unique<transport>(*runtime_, std::move(line), size_, named);
  reporter_.emplace(runtime_->stalls(), [this](stall_report& report) { transport_->report_stall(report); });
  runtime_->polled().add(*this, !options.background);
  runtime_->admissions().add_shedder(this, [this](std::size_t missing_bytes, bool at_submission) {
    if (!has_distributed_data_.load()) return false;
    const std::lock_guard held(submission_lock());
    // A task that is starved already cannot wait for the readers of a copy, which may come after it.
    return evict_copies(*home_, missing_bytes, !at_submission);
  });
}

void cluster_state::shut(const std::set<std::string>& reported) {
  closed_ = true;
  reporter_.reset();
  runtime_->admissions().remove_shedder(this);
  runtime_->polled().remove(*this);
  const auto held = enter_mpi();
  for (std::string& text : transport_->unmatched_messages(false)) {
    if (!reported.contains(text)) (void)runtime_->failures().add(std::move(text));
  }
  with_context_of(*runtime_, context_for_mpi(*runtime_), [this] { transport_.reset(); });
}

bool cluster_state::poll() noexcept {
  try {
    return transport_->poll();
  } catch (const std::bad_alloc&) {
    fatal(located_on_rank("there is no memory for a message"));
  } catch (...) {
    fatal(located_on_rank(text_of(std::current_exception())));
  }
}

void cluster_state::wait_for(task_ref transfer, std::source_location where) {
  if (!closed_) {
    require_may_wait_for_messages(where);
    const watched_wait watched(runtime_->stalls(), "a wait for a message", where);
    runtime_->wait_for(transfer, wait_style::polling);
    leave_mpi();
  }
  runtime_->rethrow_failure(transfer);
}

bool cluster_state::test(task_ref transfer) {
  if (closed_) return true;
  runtime_->poll_once();
  return is_done(transfer) && has_left_mpi();
}

bool cluster_state::has_left_mpi() const {
  return threading_ == thread_support::multiple || transport_->has_open_work() || !transport_->active();
}

void cluster_state::leave_mpi() {
  runtime_->wait_until([&] { return has_left_mpi(); }, wait_style::polling);
}

void cluster_state::poll_if_funneled() {
  if (threading_ == thread_support::funneled && !this_thread.inside_runtime && transport_->active())
    runtime_->poll_once();
}

void cluster_state::require_open(std::source_location where) const {
  if (closed_) misuse(where, "the cluster is closed: it or its runtime was destroyed, or MPI was finalised");
}

void cluster_state::require_may_wait_for_messages(std::source_location where) const {
  require_may_wait(where);
  require_open(where);
  if (threading_ == thread_support::funneled && std::this_thread::get_id() != creator_) {
    misuse(where, "at this MPI thread level, only the thread that started MPI may wait for messages");
  }
  if (is_paused_by_this_thread())
    misuse(where, "this thread holds a scoped_pause, so a wait for messages would never end");
}

void cluster_state::require_rank(int rank, std::string_view role, std::source_location where) const {
  if (!has_rank(rank))
    misuse(where, fmt::format("{} is rank {}, but the cluster's ranks are 0 to {}", role, rank, size_ - 1));
}

}  // namespace sidus::detail
