#include "cluster/mpi_cluster.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <numeric>

#include "base/diagnostics.hpp"
#include "cluster/host_meeting.hpp"
#include "sched/patience.hpp"

namespace sidus::detail {
namespace {

/// How long a rank on which nothing runs waits for its work before the ranks compare notes.
constexpr std::chrono::seconds round_length{1};
/// How long a rank that has lost the job tries to end its own work, so that the program can choose a status.
constexpr std::chrono::seconds time_to_abandon{1};
/// The quickest of these barriers bounds the offset between two clocks.
constexpr int meetings_in_series = 12;
constexpr int rounds_in_a_stall_timeout = 4;

/// Names a cluster until its ranks have met.
std::uint64_t hash_of_ranks(const std::vector<int>& world_ranks) {
  const auto bytes = std::as_bytes(std::span(world_ranks));
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

template <class Start>
bool mpi_cluster::collective(Start start) {
  return run_collective(
      [&](MPI_Request* request) {
        start(request);
        watch_.in_collective = true;
        watch_.caller = std::this_thread::get_id();
      },
      [&](bool over) {
        if (over) {
          watch_.in_collective = false;
          ++watch_.collectives_ended;
        }
        return over || (watch_.phase == rank_phase::closing && watch_.needed_by >= 0);
      });
}

void mpi_cluster::enter_phase(rank_phase phase, bool unwinding) {
  const std::lock_guard held(mpi_lock());
  watch_.phase = phase;
  watch_.is_unwinding = unwinding;
  watch_.caller = std::this_thread::get_id();
}

mpi_cluster::mpi_cluster(const std::shared_ptr<engine>& runtime, MPI_Comm ranks,
                         const transport_limits& limits, bool takes_devices, port_client* client)
    : mpi_endpoint(runtime, ranks, client) {
  const watched_wait watched(runtime_->stalls(), "the start of a cluster");
  collective([&](MPI_Request* request) {
    watch_.identity = hash_of_ranks(watch_.world_ranks);
    MPI_Comm_idup(ranks, &ranks_, request);
  });
  enter_phase(rank_phase::busy);
  meet(limits, takes_devices);
  meet_on_hosts(*runtime_, ranks_, rank_, size_, [this](const auto& start) { collective(start); });
  compare_clocks(0);
  enter_phase(rank_phase::running);
  runtime_->failures().add_listener(this);
  close_before_finalize(*this, *runtime_);
}

void mpi_cluster::meet(const transport_limits& limits, bool takes_devices) {
  struct card {
    std::uint64_t process;
    std::uint64_t serial;
    std::size_t budget;
    int tree_readers;
    std::uint8_t processors;
    bool has_strict_budget;
    bool can_relay;
    bool confined;
    bool lacks_cuda;
    bool traced;
    bool checks;
    bool watches_exit;
  };
  static std::atomic<bool> has_warned{false};
  const settings& wanted = runtime_->configured();
  const bool cuda_aware = wanted.cuda_aware_mpi.value_or(false);
  int world_size = 0;
  {
    const auto held = enter_mpi();
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  }
  const card mine{process_identity(),
                  port_.serial(),
                  runtime_->host().budget().aim,
                  wanted.tree_readers.value_or(4),
                  runtime_->workers().kinds(),
                  runtime_->host().is_strict(),
                  port_.threading() == thread_support::multiple,
                  confinement_remedy() != nullptr && !has_warned.exchange(true),
                  cuda_aware && is_known_not_to_take_cuda(),
                  runtime_->trace() != nullptr,
                  runtime_->checks() != nullptr,
                  std::cmp_equal(watch_.world_ranks.size(), world_size) && claim_exit_detector()};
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
  if (is_first(&card::confined)) warn_of_confinement();
  if (is_first(&card::lacks_cuda)) warn_of_lacking_cuda();

  if (std::ranges::any_of(cards, &card::checks)) checks().turn_on();
  any_traced_ = std::ranges::any_of(cards, &card::traced);
  std::vector<roster::member> members;
  members.reserve(cards.size());
  for (const card& each : cards) members.push_back({each.process, each.processors, each.has_strict_budget});
  const bool has_trees =
      std::ranges::all_of(cards, &card::can_relay) && std::ranges::any_of(cards, [&](const card& each) {
        return each.tree_readers != 0 && each.tree_readers < size_;
      });
  detector_outlives_ = std::ranges::all_of(cards, &card::watches_exit);
  MPI_Comm for_detector = MPI_COMM_NULL;
  collective([&](MPI_Request* request) { MPI_Comm_idup(ranks_, &for_detector, request); });
  auto held = enter_mpi();
  auto line = std::make_unique<wire>(ranks_);
  watch_.identity = cards[0].process + cards[0].serial;
  detector_ = std::make_unique<deadlock_detector>(for_detector, watch_, port_.threading());
  held.unlock();
  line_ = line.get();
  open(std::make_shared<roster>(cards[0].process + cards[0].serial, std::move(members)), std::move(line),
       {.rank = rank_,
        .background = port_.threading() != thread_support::funneled,
        .listens = has_trees,
        .tree_readers = has_trees ? static_cast<std::size_t>(mine.tree_readers) : 0,
        .takes_devices = takes_devices || (cuda_aware && !mine.lacks_cuda),
        .limits = limits,
        .takes_turns = port_.threading() == thread_support::serialized,
        .least_budget = std::ranges::min(cards, {}, &card::budget).budget});
  held.lock();
  watch_.carrier = &port_.carrier();
  watch_.line = line_;
}

MPI_Comm mpi_cluster::direct_ranks() {
  if (direct_ranks_ == MPI_COMM_NULL)
    collective([&](MPI_Request* request) { MPI_Comm_idup(ranks_, &direct_ranks_, request); });
  return direct_ranks_;
}

void mpi_cluster::compare_clocks(std::uint32_t series) {
  for (int meeting = 0; any_traced_ && meeting != meetings_in_series; ++meeting) {
    const clock::time_point entered = clock::now();
    collective([&](MPI_Request* request) { MPI_Ibarrier(ranks_, request); });
    if (recorder* trace = runtime_->trace()) trace->met(port_.carrier().traced_as(), series, entered);
  }
  if (any_traced_) port_.leave_mpi();
}

mpi_cluster::verdict mpi_cluster::agree(const stance& mine) {
  const bool failed = mine.failed != nullptr;
  const bool closing = mine.closing;
  const bool unwinding = mine.unwinding;
  std::unique_lock held(submission_lock());
  agreed_imbalance_ = transfers_.imbalance();
  tally& sums = sums_ = {failed,
                         closing,
                         unwinding,
                         mine.unfinished,
                         mine.moved,
                         agreed_imbalance_,
                         transfers_.has_other_submitters()};
  held.unlock();
  if (!collective([&](MPI_Request* request) {
        MPI_Iallreduce(MPI_IN_PLACE, &sums, 7, MPI_UINT64_T, MPI_SUM, ranks_, request);
      })) {
    return {size_, unwinding, false, false, false, false, watch_.needed_by};
  }
  if (closing) enter_phase(rank_phase::busy);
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
  if (closing) {
    agreed.needed_by = watch_.world_ranks[static_cast<std::size_t>(lowest[2])];
    return agreed;
  }
  // The process that has left the cluster ends the job, with its own status.
  const transport::activity listening(port_.carrier());
  const stall_reporter reporter(runtime_->stalls(), [&](stall_report& report) {
    report.note(fmt::format("rank {} has destroyed the cluster without this wait()", lowest[1]));
  });
  for (;;) runtime_->waits().until([] { return false; });
}

failure_ptr mpi_cluster::explain_imbalance() {
  take_all_batches();
  const std::lock_guard held(mpi_lock());
  const std::vector<std::string> texts = port_.carrier().unmatched_messages(true);
  const auto news =
      std::ranges::find_if(texts, [&](const std::string& text) { return !reported_.contains(text); });
  failure_ptr found = news != texts.end() ? std::make_shared<failure>(*news, nullptr) : nullptr;
  reported_.insert(texts.begin(), texts.end());
  return found;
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
  for (const auto& [log, steps] : {std::pair{&checks().creations(), "distributed data"},
                                   {&checks().tasks(), "tasks that concern them both"}}) {
    std::unique_lock held(submission_lock());
    std::map<int, std::string> mine = log->take();
    const std::string own = log->take_own();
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
    std::vector<std::string> theirs = exchange_texts(mine);
    for (int peer = 0; peer != size_; ++peer)
      program_log::drop_unordered(mine[peer], theirs[static_cast<std::size_t>(peer)]);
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
    for (int peer = 0; peer != size_ && !first; ++peer) {
      const std::string& listed = theirs[static_cast<std::size_t>(peer)];
      if (program_log::compare(mine[peer], listed)) continue;
      if (const auto step = program_log::find_misplaced(own, listed)) {
        first = std::make_shared<failure>(
            fmt::format(
                "ranks {0} and {1} differ in the order of their tasks:\n  rank {1} has {2}\n  rank {0}, "
                "which that concerns, has it earlier or not at all",
                rank_, peer, *step),
            nullptr);
      }
    }
  }
  return first;
}

bool mpi_cluster::await_round(const std::function<bool()>& is_over, patience& quiet, wait_style style) {
  const thread_registry& threads = runtime_->threads();
  const std::uint64_t before = threads.finished();
  const clock::duration longest = runtime_->stalls().timeout() / rounds_in_a_stall_timeout;
  const clock::time_point began = clock::now();
  bool is_busy = false;
  runtime_->waits().until(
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
  const thread_registry& threads = runtime_->threads();
  // Without CPU workers, nobody else is idle enough to poll.
  const wait_style style = runtime_->workers().count(processor::cpu) == 0
                               ? wait_style::polling
                               : wait_style::until_all_finished_or_bored;
  for (;;) {
    patience left(threads, round_length);
    const bool moved = await_round([&] { return threads.all_finished(); }, left, style);
    const bool finished = threads.all_finished();
    if (finished) {
      port_.leave_mpi();  // Our batches must get out now: once the ranks have agreed, the others stop taking
                          // them.
      keep_gravest(mine, runtime_->failures().take(this));
    }
    const verdict agreed = agree({.failed = mine, .unfinished = !finished, .moved = moved});
    if (!agreed.any_unfinished) return agreed;
    enter_phase(agreed.out_of_step ? rank_phase::out_of_step : rank_phase::waiting);
  }
}

void mpi_cluster::wait(std::source_location where) {
  if (is_forked_from_mpi()) misuse(where, "the cluster belongs to the process that forked this one");
  port_.require_may_wait_for_messages(where);
  prepare_to_wait();
  enter_phase(rank_phase::waiting);
  const auto leave_phase = [](mpi_cluster* self) { self->enter_phase(rank_phase::running); };
  const std::unique_ptr<mpi_cluster, decltype(leave_phase)> in_phase(this, leave_phase);
  const watched_wait watched(runtime_->stalls(), "cluster::wait()", where);
  failure_ptr mine;
  std::optional<verdict> compared;
  if (checks().is_on()) {
    (void)agree({});  // No rank is closing instead.
    mine = compare_programs();
    compared = agree({.failed = mine});
  }
  verdict agreed = await_everyone(mine);
  enter_phase(rank_phase::busy);
  runtime_->flow().cancellations().end();
  if (compared && compared->failed != size_) {  // Other failures only follow from it.
    compared->out_of_step = agreed.out_of_step;
    agreed = *compared;
  }
  {
    const std::lock_guard held(submission_lock());
    transfers_.forget_submitters();
    // This wait throws, so what the ranks differ by so far is no news to a later one.
    if (agreed.out_of_step) transfers_.imbalance() -= agreed_imbalance_;
  }
  const failure_ptr unreceived = agreed.out_of_step ? explain_imbalance() : nullptr;
  if (agreed.failed == size_ && agreed.out_of_step) {
    mine = unreceived;
    agreed = agree({.failed = mine});
    if (agreed.failed == size_) {
      port_.leave_mpi();
      throw task_error(
          located(where,
                  "the ranks have inferred different transfers: one has skipped a task that concerns it"),
          nullptr);
    }
  }
  const int reporter = agreed.failed;
  if (reporter == size_) return port_.leave_mpi();

  std::string text = reporter == rank_ ? mine->message : std::string();
  std::uint64_t length = text.size();
  collective([&](MPI_Request* request) { MPI_Ibcast(&length, 1, MPI_UINT64_T, reporter, ranks_, request); });
  text.resize(length);
  collective([&](MPI_Request* request) {
    MPI_Ibcast(text.data(), static_cast<int>(length), MPI_CHAR, reporter, ranks_, request);
  });
  port_.leave_mpi();
  if (agreed.only_cancelled) throw task_error(text, cancelled_cause());
  throw task_error(text, mine && mine->message == text ? mine->cause : nullptr);
}

void mpi_cluster::wait_while_unwinding(const std::function<bool()>& over) noexcept {
  const auto is_over = [&] { return over() || !port_.carrier().has_open_work(); };
  if (is_over()) return;
  // Another thread may be in a call of its own.
  std::unique_lock held(mpi_lock());
  if (watch_.phase != rank_phase::running) return;
  watch_.phase = rank_phase::unwinding;
  watch_.is_unwinding = true;
  watch_.caller = std::this_thread::get_id();
  held.unlock();
  runtime_->waits().until(is_over, wait_style::polling);
  held.lock();
  if (watch_.phase == rank_phase::unwinding) watch_.phase = rank_phase::running;
}

/// Work that is left may never end: a receive may have no send, or ranks that were unwinding may have stopped
/// at different points of the program. The detector then fails those receives.
void mpi_cluster::finish_together() {
  const thread_registry& threads = runtime_->threads();
  const auto is_finished = [&] {
    const std::lock_guard held(mpi_lock());
    return threads.all_finished() && !port_.carrier().is_relaying();
  };
  for (;;) {
    patience left(threads, round_length);
    const bool moved = await_round(is_finished, left, wait_style::polling);
    // Work that is waiting for another cluster need not keep this one open.
    const bool is_free =
        left.has_run_out() && !port_.carrier().active() && runtime_->polled().has_open_work_beside(*this);
    std::array any{is_finished() || is_free ? 0 : 1, moved ? 1 : 0};
    collective([&](MPI_Request* request) {
      MPI_Iallreduce(MPI_IN_PLACE, any.data(), 2, MPI_INT, MPI_MAX, ranks_, request);
    });
    if (any[0] == 0) return;
    if (any[1] != 0) runtime_->stalls().note_activity(clock::now());
  }
}

void mpi_cluster::retire_detector() {
  if (detector_outlives_) return set_exit_detector(std::move(detector_));
  std::uint64_t rounds = 0;
  collective([&](MPI_Request* request) {
    rounds = detector_->stop();
    MPI_Iallreduce(MPI_IN_PLACE, &rounds, 1, MPI_UINT64_T, MPI_MAX, ranks_, request);
  });
  runtime_->waits().until(
      [&] {
        const std::lock_guard held(mpi_lock());
        if (is_paused() || !detector_->catch_up(rounds)) return false;
        detector_.reset();
        return true;
      },
      wait_style::polling);
}

void mpi_cluster::abandon() {
  note_job_is_lost();
  enter_phase(rank_phase::busy);
  keep_for_ever();  // MPI may still write to the buffers of its collectives.
  const thread_registry& threads = runtime_->threads();
  patience left(threads, time_to_abandon);
  runtime_->waits().until(
      [&] {
        if (left.has_run_out()) abort_job();
        const std::lock_guard held(mpi_lock());
        (void)detector_->stop();
        port_.carrier().wind_down();
        give_up_all_receives();
        return threads.all_finished() && !port_.carrier().active();
      },
      wait_style::polling);
  runtime_->failures().remove_listener(this);
  finish_closing();
  forgive_failures();
}

/// Sends cannot be cancelled, so the ranks count their batches and take every one.
void mpi_cluster::take_all_batches() {
  const transport::activity listening(port_.carrier());
  std::vector<std::uint64_t> sent;
  std::uint64_t expected = 0;
  collective([&](MPI_Request* request) {
    sent = line_->batches_sent();
    MPI_Ireduce_scatter_block(sent.data(), &expected, 1, MPI_UINT64_T, MPI_SUM, ranks_, request);
  });
  runtime_->waits().until(
      [&] {
        const std::lock_guard held(mpi_lock());
        return line_->batches_received() >= expected && !port_.carrier().has_bulk();
      },
      wait_style::polling);
}

void mpi_cluster::close() noexcept {
  if (!may_close()) return;
  if (is_job_lost()) return abandon();
  prepare_to_wait();
  const watched_wait watched(runtime_->stalls(), "the end of a cluster");
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
  enter_phase(rank_phase::closing, unwinding);
  const verdict agreed = agree({.closing = true, .unwinding = unwinding});
  if (agreed.needed_by >= 0) {
    const std::string reason = fmt::format("rank {} waits for it", agreed.needed_by);
    if (unwinding) {
      explain_unwinding(reason);
    } else {
      warn(located_on_rank(
          fmt::format("the cluster is being destroyed here while {}, so the job ends", reason)));
    }
    return abandon();
  }
  if (const failure_ptr difference = checks().is_on() && !agreed.any_unwinding ? compare_programs() : nullptr)
    (void)runtime_->failures().add(difference->message);
  enter_phase(rank_phase::finishing, unwinding);
  finish_together();
  enter_phase(rank_phase::busy);
  retire_detector();
  {
    const std::lock_guard held(mpi_lock());
    port_.carrier().wind_down();
    // A batch that left after the count below would never be received. Open MPI hands such a message to the
    // next communicator with the same number, in place of one of that one's own.
    port_.carrier().fall_silent();
  }
  compare_clocks(1);
  take_all_batches();
  runtime_->waits().until([&] { return !port_.carrier().active(); }, wait_style::polling);
  runtime_->failures().remove_listener(this);
  finish_closing(reported_);
  // The exception tells the program that the cluster's work is void, and it may well be caught.
  if (unwinding) forgive_failures();
  const auto held = enter_mpi();
  if (direct_ranks_ != MPI_COMM_NULL) MPI_Comm_free(&direct_ranks_);
  MPI_Comm_free(&ranks_);
}

}  // namespace sidus::detail
