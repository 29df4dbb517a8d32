#include "mpi_cluster.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <numeric>

#include "base/diagnostics.hpp"
#include "sched/patience.hpp"

namespace sidus::detail {
namespace {

/// How long an unwinding rank on which nothing runs waits for the others.
constexpr std::chrono::seconds unwinding_limit{10};
/// The same for any other, after which the ranks compare notes.
constexpr std::chrono::seconds round_length{1};
constexpr int rounds_before_giving_up = 3;
/// The quickest of these barriers bounds the offset between two clocks.
constexpr int meetings_in_series = 12;
constexpr int rounds_in_a_stall_timeout = 4;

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
bool mpi_cluster::collective(Start start, GiveUp give_up) {
  const recorder::waiting traced(runtime_->trace(), true);
  // A rank that has not got here yet may need us to take its messages first.
  std::optional<transport::activity> listening;
  if (transport_) listening.emplace(*transport_);
  const stall_witness witness(runtime_->stalls(), [this](stall_report& report) {
    if (!runtime_->room().threads.all_finished()) return;
    report.note(
        "this rank waits for the others to make the same call; one of them is elsewhere, busy or stalled");
  });
  MPI_Request request = MPI_REQUEST_NULL;
  bool started = false;
  int over = 0;
  runtime_->wait_until(
      [&] {
        const std::lock_guard held(mpi_lock());
        if (is_paused()) return false;
        if (!std::exchange(started, true)) start(&request);
        MPI_Test(&request, &over, MPI_STATUS_IGNORE);
        return over != 0 || give_up();
      },
      wait_style::polling);
  return over != 0;
}

template <class Start>
void mpi_cluster::collective(Start start) {
  collective(start, [] { return false; });
}

mpi_cluster::mpi_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks,
                         const transport_limits& limits, bool takes_devices)
    : cluster_state(runtime, join_mpi(*runtime)) {
  if (this_thread.inside_runtime) throw error("a body or a callback may not create a cluster");
  if (is_paused_by_this_thread()) throw error("a thread that holds a scoped_pause may not create a cluster");
  int between_groups = 0;
  if (ranks != MPI_COMM_NULL) {
    const auto held = enter_mpi();
    MPI_Comm_test_inter(ranks, &between_groups);
  }
  if (ranks == MPI_COMM_NULL || between_groups != 0) {
    throw error("a cluster needs an intra-communicator that this process is in");
  }
  const watched_wait watched(runtime_->stalls(), "the start of a cluster");
  collective([&](MPI_Request* request) { MPI_Comm_idup(ranks, &ranks_, request); });
  meet(limits, takes_devices);
  compare_clocks(0);
  runtime_->failures().add_listener(this);
  close_before_finalize(*this, *runtime_);
}

void mpi_cluster::meet(const transport_limits& limits, bool takes_devices) {
  struct card {
    std::uint64_t process;
    std::uint64_t serial;
    int tree_readers;
    std::uint8_t processors;
    bool can_relay;
    bool confined;
    bool lacks_cuda;
    bool traced;
    bool checks;
  };
  static std::atomic<bool> has_warned{false};
  const settings& wanted = runtime_->configured();
  const bool cuda_aware = wanted.cuda_aware_mpi.value_or(false);
  const card mine{process_identity(),
                  serial_,
                  wanted.tree_readers.value_or(4),
                  runtime_->processors(),
                  threading_ == thread_support::multiple,
                  confinement_remedy() != nullptr && !has_warned.exchange(true),
                  cuda_aware && is_known_not_to_take_cuda(),
                  runtime_->trace() != nullptr,
                  runtime_->checks() != nullptr};
  std::vector<card> cards;
  collective([&](MPI_Request* request) {
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);
    cards.resize(static_cast<std::size_t>(size_));
    MPI_Iallgather(&mine, sizeof mine, MPI_BYTE, cards.data(), sizeof mine, MPI_BYTE, ranks_, request);
  });
  const auto is_first = [&](bool card::*flag) {
    return std::ranges::find(cards, true, flag) - cards.begin() == rank_;
  };
  if (is_first(&card::confined)) {
    warn(located_on_rank(
        fmt::format("the launcher has confined this rank to one core of a larger machine; use {}",
                    confinement_remedy())));
  }
  if (is_first(&card::lacks_cuda))
    warn("cuda_aware_mpi is on, but this MPI takes no CUDA buffers, so they go through the host");

  checks_ = std::ranges::any_of(cards, &card::checks);
  any_traced_ = std::ranges::any_of(cards, &card::traced);
  std::vector<roster::member> members;
  members.reserve(cards.size());
  for (const card& each : cards) members.push_back({each.process, each.processors});
  const bool has_trees =
      std::ranges::all_of(cards, &card::can_relay) && std::ranges::any_of(cards, [&](const card& each) {
        return each.tree_readers != 0 && each.tree_readers < size_;
      });
  auto held = enter_mpi();
  auto line = std::make_unique<wire>(ranks_);
  held.unlock();
  line_ = line.get();
  open(std::make_shared<roster>(cards[0].process + cards[0].serial, std::move(members)), std::move(line),
       {rank_, threading_ != thread_support::funneled, has_trees,
        has_trees ? static_cast<std::size_t>(mine.tree_readers) : 0,
        takes_devices || (cuda_aware && !mine.lacks_cuda), limits, threading_ == thread_support::serialized});
}

void mpi_cluster::compare_clocks(std::uint32_t series) {
  for (int meeting = 0; any_traced_ && meeting != meetings_in_series; ++meeting) {
    const clock::time_point entered = clock::now();
    collective([&](MPI_Request* request) { MPI_Ibarrier(ranks_, request); });
    if (recorder* trace = runtime_->trace()) trace->met(transport_->traced_as(), series, entered);
  }
  if (any_traced_) leave_mpi();
}

mpi_cluster::verdict mpi_cluster::agree(const stance& mine) {
  struct tally {
    std::uint64_t failed, closing, unwinding, unfinished, moved, imbalance, shared_by_threads;
  };
  const bool failed = mine.failed != nullptr;
  const bool closing = mine.closing;
  const bool unwinding = mine.unwinding;
  std::unique_lock held(submission_lock());
  const bool alone =
      submitters_.empty() || (submitters_.size() == 1 && submitters_[0] == std::this_thread::get_id());
  tally sums{failed, closing, unwinding, mine.unfinished, mine.moved, imbalance_, !alone};
  held.unlock();
  patience left(runtime_->room().threads, unwinding_limit);
  if (!collective(
          [&](MPI_Request* request) {
            MPI_Iallreduce(MPI_IN_PLACE, &sums, 7, MPI_UINT64_T, MPI_SUM, ranks_, request);
          },
          [&] { return unwinding && left.has_run_out(); })) {
    give_up_unwinding();
  }
  // If other threads submit, the ranks need not be at the same point of their programs.
  verdict agreed{size_, sums.unwinding != 0, sums.imbalance != 0 && sums.shared_by_threads == 0,
                 sums.unfinished != 0, sums.moved != 0};
  if (agreed.any_moved) runtime_->stalls().note_activity(clock::now());
  const bool split = sums.closing != 0 && std::cmp_not_equal(sums.closing, size_);
  if (sums.failed == 0 && !split) return agreed;

  std::array lowest{failed ? rank_ : size_, closing ? rank_ : size_, closing ? size_ : rank_,
                    failed && !mine.failed->is_cancellation() ? rank_ : size_};
  collective([&](MPI_Request* request) {
    MPI_Iallreduce(MPI_IN_PLACE, lowest.data(), 4, MPI_INT, MPI_MIN, ranks_, request);
  });
  agreed.only_cancelled = lowest[3] == size_;
  agreed.failed = agreed.only_cancelled ? lowest[0] : lowest[3];
  if (!split) return agreed;
  if (unwinding) {
    explain_unwinding();
  } else if (lowest[1] == rank_) {
    warn(located_on_rank(fmt::format(
        "the cluster is being destroyed here while rank {} is in its wait(), which every rank must call",
        lowest[2])));
  }
  collective(
      [&](MPI_Request* request) { MPI_Ibarrier(ranks_, request); });  // The explanation gets out first.
  abort_job();
}

failure_ptr mpi_cluster::explain_imbalance() {
  take_all_batches();
  const std::lock_guard held(mpi_lock());
  const std::vector<std::string> texts = transport_->unmatched_messages(true);
  return texts.empty() ? nullptr : std::make_shared<failure>(texts.front(), nullptr);
}

std::vector<std::string> mpi_cluster::exchange_texts(const std::map<int, std::string>& outgoing) {
  const auto ranks = static_cast<std::size_t>(size_);
  std::vector<int> sent(ranks), sent_at(ranks), received(ranks), received_at(ranks);
  std::string out;
  for (const auto& [peer, text] : outgoing) {
    sent_at[static_cast<std::size_t>(peer)] = static_cast<int>(out.size());
    sent[static_cast<std::size_t>(peer)] = static_cast<int>(text.size());
    out += text;
  }
  collective([&](MPI_Request* request) {
    MPI_Ialltoall(sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, ranks_, request);
  });
  std::exclusive_scan(received.begin(), received.end(), received_at.begin(), 0);
  std::string in(static_cast<std::size_t>(received_at.back() + received.back()), '\0');
  collective([&](MPI_Request* request) {
    MPI_Ialltoallv(out.data(), sent.data(), sent_at.data(), MPI_CHAR, in.data(), received.data(),
                   received_at.data(), MPI_CHAR, ranks_, request);
  });
  std::vector<std::string> incoming(ranks);
  for (std::size_t peer = 0; peer != ranks; ++peer)
    incoming[peer] =
        in.substr(static_cast<std::size_t>(received_at[peer]), static_cast<std::size_t>(received[peer]));
  return incoming;
}

failure_ptr mpi_cluster::compare_programs() {
  failure_ptr first;
  for (const auto& [log, steps] :
       {std::pair{&creation_log_, "distributed data"}, {&task_log_, "tasks that concern them both"}}) {
    std::unique_lock held(submission_lock());
    std::map<int, std::string> mine = log->take();
    int doubts = log->take_doubt() ? 1 : 0;
    held.unlock();
    // MPI counts in ints.
    const auto most = static_cast<std::size_t>(std::numeric_limits<int>::max() / size_);
    if (std::ranges::any_of(mine, [&](const auto& entry) { return entry.second.size() > most; })) doubts = 1;
    collective([&](MPI_Request* request) {
      MPI_Iallreduce(MPI_IN_PLACE, &doubts, 1, MPI_INT, MPI_MAX, ranks_, request);
    });
    if (doubts != 0) {
      if (rank_ == 0 && !std::exchange(has_warned_of_doubt_, true))
        warn(
            fmt::format("the ranks' {} were not compared, since several threads submit, or too much since "
                        "the last wait()",
                        steps));
      continue;
    }
    const std::vector<std::string> theirs = exchange_texts(mine);
    // Of each pair, the lower rank speaks.
    for (int peer = rank_ + 1; peer < size_ && !first; ++peer) {
      const auto found = program_log::compare(mine[peer], theirs[static_cast<std::size_t>(peer)]);
      if (!found) continue;
      const auto or_none = [](std::string_view step) { return step.empty() ? "no more" : step; };
      first = std::make_shared<failure>(
          fmt::format("ranks {0} and {1} differ in the {2}, at number {3} since the last wait():\n  rank "
                      "{0} has {4}\n  rank {1} has {5}",
                      rank_, peer, steps, found->agreed + 1, or_none(found->mine), or_none(found->theirs)),
          nullptr);
    }
  }
  return first;
}

bool mpi_cluster::await_round(const std::function<bool()>& is_over, patience& quiet, wait_style style) {
  const thread_registry& threads = runtime_->room().threads;
  const std::uint64_t before = threads.finished();
  const clock::duration longest = runtime_->stalls().timeout() / rounds_in_a_stall_timeout;
  const clock::time_point began = clock::now();
  bool is_busy = false;
  runtime_->wait_until(
      [&] {
        if (is_over() || quiet.has_run_out()) return true;
        is_busy = longest != clock::duration::zero() && clock::now() - began > longest &&
                  (threads.finished() != before || threads.any_working());
        return is_busy;
      },
      style);
  return is_busy || threads.finished() != before;
}

mpi_cluster::verdict mpi_cluster::await_everyone(failure_ptr& mine) {
  const thread_registry& threads = runtime_->room().threads;
  // Without CPU workers, nobody else is idle enough to poll.
  const wait_style style =
      runtime_->workers(processor::cpu) == 0 ? wait_style::polling : wait_style::until_all_finished_or_bored;
  for (int quiet_rounds = 0;;) {
    patience left(threads, round_length);
    const bool moved = await_round([&] { return threads.all_finished(); }, left, style);
    const bool finished = threads.all_finished();
    if (finished) {
      leave_mpi();  // Our batches must get out now: once the ranks have agreed, the others stop taking them.
      keep_gravest(mine, runtime_->failures().take(this));
    }
    const verdict agreed = agree({.failed = mine, .unfinished = !finished, .moved = moved});
    if (!agreed.any_unfinished) return agreed;
    quiet_rounds = agreed.out_of_step && !agreed.any_moved ? quiet_rounds + 1 : 0;
    const std::lock_guard held(mpi_lock());
    if (quiet_rounds >= rounds_before_giving_up) transport_->give_up_waiting(true);
  }
}

void mpi_cluster::wait(std::source_location where) {
  require_may_wait_for_messages(where);
  settle_reductions();
  const watched_wait watched(runtime_->stalls(), "cluster::wait()", where);
  failure_ptr mine;
  std::optional<verdict> compared;
  if (checks_) {
    (void)agree({});  // No rank is closing instead.
    mine = compare_programs();
    compared = agree({.failed = mine});
  }
  verdict agreed = await_everyone(mine);
  runtime_->cancellations().end();
  if (compared && compared->failed != size_) agreed = *compared;  // Other failures only follow from it.
  {
    const std::lock_guard held(submission_lock());
    submitters_.clear();
  }
  if (agreed.failed == size_ && agreed.out_of_step) {
    mine = explain_imbalance();
    agreed = agree({.failed = mine});
    if (agreed.failed == size_) {
      leave_mpi();
      throw task_error(
          located(where,
                  "the ranks have inferred different transfers: one has skipped a task that concerns it"),
          nullptr);
    }
  }
  const int reporter = agreed.failed;
  if (reporter == size_) return leave_mpi();

  std::string text = reporter == rank_ ? mine->message : std::string();
  std::uint64_t length = text.size();
  collective([&](MPI_Request* request) { MPI_Ibcast(&length, 1, MPI_UINT64_T, reporter, ranks_, request); });
  text.resize(length);
  collective([&](MPI_Request* request) {
    MPI_Ibcast(text.data(), static_cast<int>(length), MPI_CHAR, reporter, ranks_, request);
  });
  leave_mpi();
  if (agreed.only_cancelled) throw task_error(text, cancelled_cause());
  throw task_error(text, mine && mine->message == text ? mine->cause : nullptr);
}

void mpi_cluster::barrier(MPI_Comm ranks, std::source_location where) {
  require_may_wait_for_messages(where);
  collective([&](MPI_Request* request) { MPI_Ibarrier(ranks, request); });
  leave_mpi();
}

void mpi_cluster::wait_while_unwinding(const std::function<bool()>& over) noexcept {
  patience left(runtime_->room().threads, unwinding_limit);
  runtime_->wait_until(
      [&] {
        if (over() || !transport_->has_open_work()) return true;
        if (left.has_run_out()) give_up_unwinding();
        return false;
      },
      wait_style::polling);
}

/// Work that is left may never end: a receive may have no send, or ranks that were unwinding may have stopped
/// at different points of the program. It is given up after rounds in which nothing has happened on any rank.
void mpi_cluster::finish_together(bool any_unwinding) {
  const thread_registry& threads = runtime_->room().threads;
  const auto is_finished = [&] {
    const std::lock_guard held(mpi_lock());
    return threads.all_finished() && !transport_->is_relaying();
  };
  // What is outside this cluster may yet set its work going.
  const auto expects_help = [&] {
    const bool outside = runtime_->has_host_accesses() || runtime_->polled().has_open_work_beside(*this);
    const std::lock_guard held(mpi_lock());
    return transport_->is_moving_bulk() || (outside && !any_unwinding);
  };
  for (int quiet_rounds = 0;;) {
    patience left(threads, any_unwinding ? unwinding_limit : round_length);
    const bool moved = await_round(is_finished, left, wait_style::polling);
    // Work that is waiting for another cluster need not keep this one open.
    const bool is_free =
        left.has_run_out() && !transport_->active() && runtime_->polled().has_open_work_beside(*this);
    std::array any{is_finished() || is_free ? 0 : 1, moved || expects_help() ? 1 : 0, moved ? 1 : 0};
    collective([&](MPI_Request* request) {
      MPI_Iallreduce(MPI_IN_PLACE, any.data(), 3, MPI_INT, MPI_MAX, ranks_, request);
    });
    if (any[0] == 0) return;
    if (any[2] != 0) runtime_->stalls().note_activity(clock::now());
    quiet_rounds = any[1] != 0 ? 0 : quiet_rounds + 1;
    if (any_unwinding && quiet_rounds != 0 && !threads.all_finished() && left.has_run_out())
      give_up_unwinding();
    if (quiet_rounds < rounds_before_giving_up) continue;
    const std::lock_guard held(mpi_lock());
    transport_->give_up_waiting(false);
  }
}

/// Sends cannot be cancelled, so the ranks count their batches and take every one.
void mpi_cluster::take_all_batches() {
  const transport::activity listening(*transport_);
  std::vector<std::uint64_t> sent;
  std::uint64_t expected = 0;
  collective([&](MPI_Request* request) {
    sent = line_->batches_sent();
    MPI_Ireduce_scatter_block(sent.data(), &expected, 1, MPI_UINT64_T, MPI_SUM, ranks_, request);
  });
  runtime_->wait_until(
      [&] {
        const std::lock_guard held(mpi_lock());
        return line_->batches_received() >= expected && !transport_->has_bulk();
      },
      wait_style::polling);
}

void mpi_cluster::close() noexcept {
  if (closed_) return;
  if (this_thread.inside_runtime) fatal("a body or a callback destroyed a cluster");
  if (is_paused_by_this_thread()) fatal("a cluster was destroyed by a thread that holds a scoped_pause");
  if (threading_ == thread_support::funneled && std::this_thread::get_id() != creator_) {
    fatal("at this MPI thread level, only the thread that started MPI may destroy a cluster");
  }
  settle_reductions();
  const watched_wait watched(runtime_->stalls(), "the end of a cluster");
  const bool any_unwinding =
      agree({.closing = true, .unwinding = std::uncaught_exceptions() > exceptions_at_start_}).any_unwinding;
  if (const failure_ptr difference = checks_ && !any_unwinding ? compare_programs() : nullptr)
    (void)runtime_->failures().add(difference->message);
  finish_together(any_unwinding);
  {
    const std::lock_guard held(mpi_lock());
    transport_->wind_down();
  }
  compare_clocks(1);
  take_all_batches();
  runtime_->wait_until([&] { return !transport_->active(); }, wait_style::polling);
  runtime_->failures().remove_listener(this);
  forget_before_finalize(*this);
  shut();
  const auto held = enter_mpi();
  MPI_Comm_free(&ranks_);
}

}  // namespace sidus::detail
