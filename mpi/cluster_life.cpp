// Opening and closing a cluster, and its waits.

#include <fmt/core.h>

#include <array>

#include "base/diagnostics.hpp"
#include "cluster_state.hpp"
#include "sched/patience.hpp"

namespace sidus::detail {
namespace {

std::atomic<std::uint64_t> last_serial{0};

/// How long an unwinding rank on which nothing runs waits for the others.
constexpr std::chrono::seconds unwinding_limit{10};

void explain_unwinding() {
  warn(located_on_rank(
      "an exception is unwinding this rank, and it has waited in vain for the others, so the job ends"));
  if (!last_error_text().empty()) warn("the last error here was: " + last_error_text());
}

[[noreturn]] void give_up_unwinding() {
  explain_unwinding();
  abort_job();
}

}  // namespace

template <class Start, class GiveUp>
bool cluster_state::collective(Start start, GiveUp give_up) {
  // A rank that has not got here yet may need us to take its messages first.
  std::optional<transport::activity> listening;
  if (transport_) listening.emplace(*transport_);
  MPI_Request request = MPI_REQUEST_NULL;
  {
    const std::lock_guard held(mpi_lock());
    start(&request);
  }
  int over = 0;
  runtime_->wait_until(
      [&] {
        const std::lock_guard held(mpi_lock());
        MPI_Test(&request, &over, MPI_STATUS_IGNORE);
        return over != 0 || give_up();
      },
      wait_style::polling);
  return over != 0;
}

template <class Start>
void cluster_state::collective(Start start) {
  collective(start, [] { return false; });
}

cluster_state::cluster_state(std::shared_ptr<engine> runtime, MPI_Comm ranks, const transport_limits& limits)
    : runtime_(std::move(runtime)), threading_(join_mpi(*runtime_)), serial_(++last_serial) {
  if (this_thread.inside_runtime) throw error("a body or a callback may not create a cluster");
  int between_groups = 0;
  if (ranks != MPI_COMM_NULL) {
    const std::lock_guard held(mpi_lock());
    MPI_Comm_test_inter(ranks, &between_groups);
  }
  if (ranks == MPI_COMM_NULL || between_groups != 0) {
    throw error("a cluster needs an intra-communicator that this process is in");
  }

  collective([&](MPI_Request* request) { MPI_Comm_idup(ranks, &ranks_, request); });
  const std::uint8_t mine = runtime_->processors();
  collective([&](MPI_Request* request) {
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);
    processors_.resize(static_cast<std::size_t>(size_));
    MPI_Iallgather(&mine, 1, MPI_UINT8_T, processors_.data(), 1, MPI_UINT8_T, ranks_, request);
  });
  const bool background = threading_ != thread_support::funneled;
  {
    const std::lock_guard held(mpi_lock());
    transport_ = std::make_unique<transport>(*runtime_, ranks_, background, limits);
  }
  runtime_->polled().add(*this, !background);
  runtime_->failures().add_listener(this);
  close_before_finalize(*this, *runtime_);
}

cluster_state::verdict cluster_state::agree(bool failed, bool closing, bool unwinding) {
  const std::array mine{failed ? rank_ : size_, closing ? rank_ : size_, closing ? size_ : rank_};
  std::array<int, 3> lowest{};
  patience left(runtime_->room().threads, unwinding_limit);
  if (!collective(
          [&](MPI_Request* request) {
            MPI_Iallreduce(mine.data(), lowest.data(), 3, MPI_INT, MPI_MIN, ranks_, request);
          },
          [&] { return unwinding && left.has_run_out(); })) {
    give_up_unwinding();
  }
  const verdict agreed{lowest[0], lowest[1], lowest[2]};
  if (agreed.closing == size_ || agreed.waiting == size_) return agreed;

  if (unwinding) {
    explain_unwinding();
  } else if (agreed.closing == rank_) {
    warn(located_on_rank(
        fmt::format("the cluster is being destroyed here while rank {} is in its wait(), which "
                    "every rank must call",
                    agreed.waiting)));
  }
  collective(
      [&](MPI_Request* request) { MPI_Ibarrier(ranks_, request); });  // The explanation gets out first.
  abort_job();
}

void cluster_state::wait(std::source_location where) {
  require_may_wait_for_messages(where);
  settle_reductions();
  runtime_->wait_for_all();
  leave_mpi();  // Our batches must get out now: once the ranks have agreed, the others stop taking them.
  const failure_ptr mine = runtime_->failures().take(this);
  const int reporter = agree(mine != nullptr, false, false).failed;
  if (reporter == size_) return leave_mpi();

  std::string text = reporter == rank_ ? mine->message : std::string();
  std::uint64_t length = text.size();
  collective([&](MPI_Request* request) { MPI_Ibcast(&length, 1, MPI_UINT64_T, reporter, ranks_, request); });
  text.resize(length);
  collective([&](MPI_Request* request) {
    MPI_Ibcast(text.data(), static_cast<int>(length), MPI_CHAR, reporter, ranks_, request);
  });
  leave_mpi();
  throw task_error(text, mine && mine->message == text ? mine->cause : nullptr);
}

void cluster_state::wait_for(task_ref transfer, std::source_location where) {
  if (!closed_) {
    require_may_wait_for_messages(where);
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
  if (threading_ == thread_support::funneled && !this_thread.inside_runtime && transport_->active()) {
    runtime_->poll_once();
  }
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
}

void cluster_state::wait_while_unwinding(const std::function<bool()>& over) noexcept {
  patience left(runtime_->room().threads, unwinding_limit);
  runtime_->wait_until(
      [&] {
        if (over() || !transport_->has_open_work()) return true;
        if (left.has_run_out()) give_up_unwinding();
        return false;
      },
      wait_style::polling);
}

/// Ranks that were unwinding may have stopped at different points of the program, so work that is left may
/// never end. It is given up after a round in which no rank has finished anything.
void cluster_state::finish_together() {
  const thread_registry& threads = runtime_->room().threads;
  for (bool unfinished = true; unfinished;) {
    const std::uint64_t before = threads.finished();
    patience left(threads, unwinding_limit);
    runtime_->wait_until([&] { return threads.all_finished() || left.has_run_out(); }, wait_style::polling);
    std::array any{threads.all_finished() ? 0 : 1, threads.finished() != before ? 1 : 0};
    collective([&](MPI_Request* request) {
      MPI_Iallreduce(MPI_IN_PLACE, any.data(), 2, MPI_INT, MPI_MAX, ranks_, request);
    });
    unfinished = any[0] != 0;
    if (any[1] == 0 && !threads.all_finished() && left.has_run_out()) give_up_unwinding();
  }
}

/// Sends cannot be cancelled, so the ranks count their batches and take every one.
void cluster_state::drain_messages() {
  const transport::activity listening(*transport_);
  const wire& line = transport_->line();
  std::vector<std::uint64_t> sent;
  std::uint64_t expected = 0;
  collective([&](MPI_Request* request) {
    sent = line.batches_sent();
    MPI_Ireduce_scatter_block(sent.data(), &expected, 1, MPI_UINT64_T, MPI_SUM, ranks_, request);
  });
  runtime_->wait_until(
      [&] {
        const std::lock_guard held(mpi_lock());
        return line.batches_received() == expected && !transport_->has_bulk();
      },
      wait_style::polling);
}

void cluster_state::close() noexcept {
  if (closed_) return;
  if (this_thread.inside_runtime) fatal("a body or a callback destroyed a cluster");
  if (threading_ == thread_support::funneled && std::this_thread::get_id() != creator_) {
    fatal("at this MPI thread level, only the thread that started MPI may destroy a cluster");
  }
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
  // An unwinding rank says so at once: its own work may be long, or may depend on ranks that are not closing.
  settle_reductions();
  if (!unwinding) runtime_->wait_for_all();
  (void)agree(false, true, unwinding);
  finish_together();
  drain_messages();
  runtime_->wait_until([&] { return !transport_->active(); }, wait_style::polling);
  closed_ = true;
  runtime_->polled().remove(*this);
  runtime_->failures().remove_listener(this);
  forget_before_finalize(*this);

  for (const channel& route : transport_->unmatched_messages()) {
    (void)runtime_->failures().add(located_on_rank(
        route.inferred
            ? fmt::format("rank {} sent a value that no task here asked for; every rank must submit the "
                          "same tasks",
                          route.peer)
            : fmt::format("a message from rank {} with tag {} was never received", route.peer, route.tag)));
  }
  const std::lock_guard held(mpi_lock());
  transport_.reset();
  MPI_Comm_free(&ranks_);
}

}  // namespace sidus::detail
