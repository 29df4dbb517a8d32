#pragma once

// Finds, by counts and agreement, that ranks wait for each other for ever, because one is leaving or they are
// out of step.
//
// A thread that is blocked in any wait of Sidus, while nothing runs in its process, contributes its rank's
// state to a non-blocking all-to-all on a communicator of the detector's own. A rank that is computing,
// asleep or outside Sidus does not, so the round stays open for as long as that takes. If two rounds in a row
// give the same states, there was a moment at which every rank was blocked. If by the counts nothing was in
// flight then, the ranks stand still (Mattern's four-counter method), and each draws the same conclusion.
// Clocks only space the rounds out. A thread that is in one of the program's own collectives counts as
// blocked too, and another thread contributes for it (net/program_collectives.hpp).
//
// Each cluster has a detector. It also counts the process's other clusters whose ranks are all among its own,
// so it sees a deadlock that spans them. Everything here is under `mpi_lock`.

#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "net/mpi_lifetime.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

class transport;
class wire;

enum class rank_phase : std::uint8_t {
  /// In any other wait. Another thread of the program may yet act.
  running,
  /// In a collective of the program's own.
  in_mpi,
  /// In a step that ends without the program's help.
  busy,
  /// In `cluster::wait()`.
  waiting,
  /// The same, where the ranks are known to have inferred different transfers.
  out_of_step,
  /// Every rank is closing the cluster, and work is left.
  finishing,
  // In the rest, the rank is leaving.
  /// An exception is destroying a handle that is still in use.
  unwinding,
  /// It waits for the others to close the cluster too.
  closing,
  /// It waits for the others to finalise MPI too.
  finalizing,
};

/// What a blocked rank contributes to a round.
struct rank_state {
  bool operator==(const rank_state&) const = default;

  /// Over all ranks it adds up to 0 only if every batch that has left has arrived, and no collective has
  /// ended on some of its ranks alone.
  std::uint64_t balance = 0;
  /// It changes whenever anything happens on the rank.
  std::uint64_t events = 0;
  /// The cluster that the phase is about.
  std::uint64_t cluster = 0;
  /// Names the collective that it is in, which has so many ranks, or is 0.
  std::uint64_t collective = 0;
  std::int32_t collective_ranks = 0;
  /// A rank that it waits for, and that was leaving in the round before; or -1.
  std::int32_t awaited_leaver = -1;
  rank_phase phase = rank_phase::running;
  bool has_waiting_receives = false;
  /// Whether a message that came for it could make it send one.
  bool may_reply = false;
  /// Any thread may end a host access.
  bool holds_access = false;
  /// Whether it is in a collective of the program's that another rank had yet to enter, the round before.
  bool awaits_absent_rank = false;
  /// How many collectives of its own the program has entered.
  std::uint32_t program_collectives = 0;
};

enum class deadlock : std::uint8_t {
  none,
  /// Ranks that are unwinding wait for messages that will not come.
  unwinding_receives,
  /// They wait for something else, such as the end of a synchronous send.
  unwinding_sends,
  /// A rank has closed a cluster, or is finalising, while another needs it.
  left_early,
  /// Every rank is closing, and some transfers have no other end.
  unanswered,
  /// Every rank is in `cluster::wait()`, and some inferred transfers have no other end.
  out_of_step,
};

/// For states that two rounds in a row have given.
[[nodiscard]] SIDUS_INTERNAL deadlock diagnose(std::span<const rank_state> ranks);

/// What the detectors know of one cluster of this process, from its construction to its closing.
struct watched_cluster {
  engine& runtime;
  /// Its members' ranks in MPI_COMM_WORLD.
  std::vector<int> world_ranks{};
  int rank = 0;
  /// The same on all its ranks.
  std::uint64_t identity = 0;
  /// Null until it is open. Without `line`, its messages are not counted.
  transport* carrier = nullptr;
  const wire* line = nullptr;
  std::thread::id creator = std::this_thread::get_id();

  rank_phase phase = rank_phase::running;
  bool is_unwinding = false;
  bool in_collective = false;
  /// The thread in that phase or collective.
  std::thread::id caller{};
  std::uint64_t collectives_ended = 0;

  /// Set by a detector: the rank in MPI_COMM_WORLD that waits in vain for this one, or -1.
  int needed_by = -1;
};

void start_watching(watched_cluster& cluster);
void stop_watching(watched_cluster& cluster);
/// Fails the waiting receives of every cluster of the process.
void give_up_all_receives();

class SIDUS_INTERNAL deadlock_detector final : public finalize_detector {
 public:
  /// Takes over `own`, a duplicate of the cluster's communicator.
  deadlock_detector(MPI_Comm own, const watched_cluster& cluster, thread_support threading);
  ~deadlock_detector() override;
  deadlock_detector(const deadlock_detector&) = delete;
  deadlock_detector& operator=(const deadlock_detector&) = delete;

  /// Where a thread is blocked: in a wait of that runtime's or, without one, in a collective of the
  /// program's, which has these ranks of MPI_COMM_WORLD.
  struct blocked_thread {
    std::thread::id id;
    const wait_room* room;
    std::span<const int> members{};
  };
  void look(blocked_thread blocked);
  [[nodiscard]] bool look_before_finalize() override;
  [[nodiscard]] int needed_by() const override { return needed_by_; }
  [[nodiscard]] std::uint64_t stop() override;
  [[nodiscard]] bool catch_up(std::uint64_t rounds) override;

 private:
  /// This rank's state, and the cluster whose phase it has.
  struct observation {
    rank_state state;
    watched_cluster* subject = nullptr;
    /// The part of the events that is not collectives.
    std::uint64_t work = 0;
    /// The polls of the transports that are active, unless none is.
    std::optional<unsigned> polls{};
    /// The one that the thread waits in, if a cluster of it is in use.
    engine* runtime = nullptr;
    bool is_blocked = false;
  };

  /// What one rank tells one other in a round.
  struct report {
    rank_state state;
    /// How many of the program's collectives that include them both it has entered.
    std::uint32_t common_collectives = 0;
  };

  [[nodiscard]] bool covers(const watched_cluster& cluster) const;
  [[nodiscard]] observation observe(blocked_thread blocked) const;
  /// Notes the ranks that had not entered the program's collective, and whether one of them was leaving.
  void note_absent(rank_state& state, blocked_thread blocked) const;
  /// Notes it if that rank of the cluster was leaving, and cannot go before this one does.
  void note_awaited(rank_state& state, const watched_cluster& cluster, int peer, bool for_message) const;
  void start_round(const rank_state& state);
  /// Returns whether no round is open.
  [[nodiscard]] bool end_round();
  void conclude(watched_cluster* subject);

  MPI_Comm ranks_;
  const std::vector<int> world_ranks_;
  std::unordered_map<int, int> rank_of_world_;
  const int rank_;
  const std::uint64_t identity_;
  /// Unless it is empty, the only thread that may call MPI.
  const std::thread::id only_thread_;
  bool is_stopped_ = false;

  MPI_Request round_ = MPI_REQUEST_NULL;
  std::uint64_t rounds_ = 0;
  rank_state mine_;
  std::vector<report> leaving_;
  std::vector<report> arriving_;
  /// What the last round has given.
  std::vector<std::uint32_t> common_collectives_;
  std::vector<rank_state> latest_;
  /// Whether the latest states have led to a remedy already.
  bool has_tried_remedy_ = false;
  int needed_by_ = -1;

  std::uint64_t work_ = 0;
  // As they were when the last round started.
  std::uint64_t work_at_start_ = 0;
  std::optional<unsigned> polls_at_start_;
  clock::time_point idle_since_ = clock::now();
};

}  // namespace sidus::detail
