#pragma once

// Carries handles' values between ranks.
//
// A small value, or a failure, rides in its record. A large one is offered; the receiver finds it a buffer
// and a slot, and grants it; only then does the bulk enter MPI. The buffer is the destination itself if the
// receive is ready, and staging otherwise, so a send never waits for the receiver's graph.
//
// Any thread may `submit` a transfer or say that it is ready; that only leaves a note. Everything else
// belongs to the thread that is in `poll`. No MPI call is made while nothing is open.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/host_lease.hpp"
#include "matching.hpp"
#include "runtime/engine.hpp"
#include "wire.hpp"

namespace sidus::detail {

class transport;

/// A message that could not go straight into its receive.
struct message {
  int peer = 0;
  std::size_t bytes = 0;
  /// If set, the staging holds the text of a failure.
  bool is_failure = false;
  bool arrived = false;
  std::unique_ptr<std::byte[]> staging{};
  /// For bulk: the sender's name for it, and our slot.
  std::uint64_t offer = 0;
  int slot = 0;
  struct transfer* receive = nullptr;
};

/// The closure of a send or a receive in the graph.
struct transfer {
  bool start(engine& runtime, node& started, const failure_ptr& input_failure);

  transport* carrier;
  data* target;
  channel route;
  bool sending;

  node* self = nullptr;
  failure_ptr failed_input{};
  // The poller's.
  bool ready = false;
  std::uint64_t number = 0;
  std::unique_ptr<message> matched{};
  host_lease host{};
  std::unique_ptr<std::byte[]> packed{};
};

struct transport_limits {
  std::size_t eager_bytes = std::size_t{8} << 10;
  /// MPI counts in `int`.
  std::size_t chunk_bytes = std::size_t{1} << 30;
};

class transport {
 public:
  /// With `background`, the runtime's threads poll. The caller holds `mpi_lock`, as it does to destroy this.
  transport(engine& runtime, MPI_Comm ranks, bool background, const transport_limits& limits);

  /// In the order of submission, and before the transfer can become ready.
  void submit(transfer& fresh) { leave_note({&fresh, false}, 1); }
  void make_ready(transfer& started);
  bool poll();

  /// Keeps messages moving while it lives, though no transfer may be open.
  class activity {
   public:
    explicit activity(transport& carrier) : carrier_(carrier) { carrier.leave_note({}, 1); }
    ~activity() { --carrier_.open_; }
    activity(const activity&) = delete;
    activity& operator=(const activity&) = delete;

   private:
    transport& carrier_;
  };

  [[nodiscard]] bool has_open_work() const { return open_.load() != 0; }
  /// When this is false, every batch is out and the poller has left MPI.
  [[nodiscard]] bool active() const { return active_.load(); }

  // For closing. The caller holds `mpi_lock`.
  [[nodiscard]] const wire& line() const { return wire_; }
  [[nodiscard]] bool has_bulk() const { return wire_.has_bulk() || !awaiting_slot_.empty(); }
  [[nodiscard]] std::vector<channel> unmatched_messages() const;

 private:
  struct note {
    transfer* about = nullptr;
    bool ready = false;
  };
  struct record;

  void leave_note(note added, int opened);
  bool read_notes();
  void rest_if_idle();

  void announce(transfer& send);
  [[nodiscard]] std::span<std::byte> add_record(int peer, const record& header, std::size_t payload_bytes);
  void read_batch(const wire::batch& arrived);
  void accept(int peer, const record& header, std::span<const std::byte> payload);
  void send_granted(const record& grant);
  void grant_offers();
  void bulk_arrived(message& filled);
  void deliver_if_possible(transfer& receive);
  void deliver(transfer& receive, bool is_failure, std::span<const std::byte> payload);
  /// Ends a receive whose bytes are in place, unless there was a problem.
  void finish_receive(transfer& receive, std::string problem);
  /// Claims the host buffer, or says why the message cannot go there.
  [[nodiscard]] std::string prepare_destination(transfer& receive, std::size_t bytes);

  engine& runtime_;
  const bool background_;
  const std::size_t eager_bytes_;

  // The poller's.
  wire wire_;
  send_numbering numbering_;
  matcher<transfer*, std::unique_ptr<message>> matcher_;
  std::unordered_map<std::uint64_t, transfer*> offered_;
  std::uint64_t offers_ = 0;
  std::deque<message*> awaiting_slot_;
  std::vector<int> free_slots_;
  std::vector<note> reading_;
  std::vector<void*> sent_;
  std::vector<void*> received_;
  std::vector<std::pair<transfer*, failure_ptr>> ended_;

  alignas(cache_line) spin_lock notes_lock_;
  std::vector<note> notes_;
  std::atomic<bool> has_notes_{false};
  /// Changes under `notes_lock_`.
  std::atomic<bool> active_{false};
  /// Transfers that have not ended, and activities. It rises under `notes_lock_`.
  std::atomic<std::int64_t> open_{0};
};

}  // namespace sidus::detail
