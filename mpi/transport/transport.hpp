#pragma once

// Carries handles' values between ranks.
//
// A small value, or a failure, rides in its record. A large one is offered; the receiver finds it a buffer
// and a slot, and grants it; only then does it enter the network, a few chunks at a time. The buffer is the
// destination itself if the receive is ready. Otherwise it is staging, so that a send does not wait for the
// receiver's graph, as long as the host's budget allows. Chunks leave as they come home from a device, and go
// on to one as they arrive.
//
// When one value has many sends waiting, the first to be ready carries it for all: it goes down a binomial
// tree whose route rides in the records, and relays pass it on from staging whatever their graphs are doing.
// A rank whose staging is full declines to relay, so no rank waits for room on another's behalf.
//
// credit.cpp bounds the small values that come early, reusing.cpp guards the reads that need no transfer, and
// tagged_channels.cpp numbers the messages of handles with a tag.
//
// Any thread may `submit` a transfer or say that it is ready; that only leaves a note. Everything else
// belongs to the thread that is in `poll`. Unless it is listening, no call reaches the network while nothing
// is open.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/engine.hpp"
#include "sched/patience.hpp"
#include "transport/messages.hpp"

namespace sidus::detail {

[[nodiscard]] inline task task_of(engine& runtime, task_ref node) {
  return door::make<task>(runtime.room().threads.serial(), node.block, node.generation);
}

struct transport_limits {
  std::size_t eager_bytes = std::size_t{8} << 10;
  /// The same on every rank.
  std::size_t chunk_bytes = std::size_t{4} << 20;
  /// For a value that is still coming home from a device.
  std::size_t streamed_chunk_bytes = std::size_t{1} << 20;
};

struct transport_options {
  int rank;
  /// Whether the runtime's threads poll, and whether they must even when nothing is open, to serve as a
  /// relay.
  bool background;
  bool listens;
  /// 0 if this rank starts no trees.
  std::size_t tree_readers;
  bool cuda_aware;
  transport_limits limits;
  /// Whether the application may call MPI as soon as it sees the last transfer end, and must not meet the
  /// poller there.
  bool takes_turns = false;
  /// What the runtime's recorder, if any, calls the cluster.
  std::uint32_t traced_as = 0;
};

/// What a transport is waiting for.
struct transport_outlook {
  /// Whether polls alone will change anything.
  bool moves_by_itself = false;
  bool has_waiting_receives = false;
  /// Whether a message that came could lead to a send: one is waiting for its turn, or a receive has a
  /// callback.
  bool may_reply = false;
  /// The peers whose turn it is.
  std::vector<int> awaited{};
  unsigned polls = 0;
};

class transport {
 public:
  /// The caller holds `mpi_lock` to destroy this.
  transport(engine& runtime, std::unique_ptr<network> line, int ranks, const transport_options& options);

  /// In the order of submission, and before the transfer can become ready.
  void submit(transfer& fresh);
  void make_ready(transfer& started);
  [[nodiscard]] bool rides_in_record(const data& target) const {
    return target.bytes() <= options_.limits.eager_bytes;
  }
  /// As the ledger's, and sees to it that the notice leaves.
  [[nodiscard]] std::shared_ptr<reuse> declare(const channel& route, reuse& read);
  /// Any thread may call this. The notice reaches the peer's listener before any message that is submitted
  /// later reaches the peer.
  void tell(int peer, const peer_notice& notice);
  /// Comes before the first poll. The poller calls the listener under `mpi_lock`, and it may `tell`.
  void listen_to_notices(std::function<void(int peer, const peer_notice&)> listener) {
    listener_ = std::move(listener);
  }
  /// The stamp of the message that the channel's next receive would get. Empty if that has not come, or if a
  /// transfer has been submitted since the last poll. The poller calls this, under `mpi_lock`.
  [[nodiscard]] std::optional<std::uint64_t> next_stamp(const channel& from) const;
  /// Throws `error` if a peer has sent nonsense, after which the transport is of no use.
  bool poll();
  /// Any thread may ask, without `mpi_lock`.
  void report_stall(stall_report& report);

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

  [[nodiscard]] std::uint32_t traced_as() const { return options_.traced_as; }
  [[nodiscard]] bool has_open_work() const { return open_.load() != 0; }
  /// When this is false, every batch is out and the poller has left MPI, unless it listens.
  [[nodiscard]] bool active() const { return active_.load(); }

  // For closing. The caller holds `mpi_lock`.

  [[nodiscard]] bool has_bulk() const {
    return !outflows_.empty() || !inflows_.empty() || !offered_.empty() || !waiting_.empty() ||
           !held_.empty();
  }
  [[nodiscard]] bool is_moving_bulk() const { return !outflows_.empty() || !inflows_.empty(); }
  [[nodiscard]] bool is_relaying() const {
    return listening_.load() && (is_moving_bulk() || !offered_.empty() || !held_.empty());
  }
  /// No more will be posted: the next poll fails the receives that are waiting, and lets synchronous sends
  /// end.
  void give_up_waiting(bool only_inferred) { giving_up_ = only_inferred; }
  [[nodiscard]] transport_outlook outlook();
  /// Stops listening and relaying.
  void wind_down();
  /// An error's text for each.
  [[nodiscard]] std::vector<std::string> unmatched_messages(bool only_inferred) const;
  /// The sends that are ready but wait for a word from their peer before they offer or carry anything.
  [[nodiscard]] std::vector<const transfer*> held_sends() const;
  /// How many channels of handles with a tag it remembers.
  [[nodiscard]] std::size_t tagged_channels() const { return tagged_sends_.size() + tagged_receives_.size(); }

 private:
  struct note {
    transfer* about = nullptr;
    bool ready = false;
  };
  struct by_urgency {
    bool operator()(const message* left, const message* right) const {
      return std::pair(right->priority, left->arrival) < std::pair(left->priority, right->arrival);
    }
  };
  using offer_queue = std::set<message*, by_urgency>;
  /// One peer's offers that wait for a grant. A synchronous one whose receive is not ready is in neither
  /// queue.
  struct waiting_offers {
    offer_queue placeable;
    offer_queue stageable;
  };
  /// The bytes of small values that this rank may still send a peer.
  struct peer_credit {
    std::int64_t left;
    std::int64_t ask_below;
    bool has_asked = false;
    bool is_refused = false;
  };
  struct tagged_channel {
    std::uint64_t count = 0;
    /// Transfers that have not ended.
    std::uint64_t open = 0;
    std::weak_ptr<const void> handle;
    /// While the peer is asked to forget it, its notes are parked.
    bool is_proposed = false;
    std::vector<note> parked;
  };
  using tagged_channel_map = std::unordered_map<channel, tagged_channel, channel_hash>;
  /// The tagged channels to one peer, in the order in which they are looked at.
  struct tag_sweep {
    std::deque<channel> channels;
    std::vector<channel> proposed;
    std::size_t looks = 0;
  };

  /// Whatever the budget, early messages take no more than this, or than a few large values.
  static constexpr std::size_t usual_staging_bytes = std::size_t{32} << 20;

  // transport.cpp
  void leave_note(note added, int opened);
  /// The part of a poll that calls the network. Returns whether anything moved.
  bool exchange_messages();
  bool read_notes();
  void rest_if_idle();
  [[nodiscard]] std::span<std::byte> add_record(int peer, record header, std::span<const hop> hops,
                                                std::string_view name, std::size_t payload_bytes);
  void add_list(int peer, record::kind what, std::span<const std::byte> list);
  void read_batch(const network::batch& arrived);
  void note_verdict(int peer, const record& verdict, std::span<const std::byte> text);
  bool move_bulk();
  /// For the counters and the trace. A value leaves for `send` or else for `relayed`.
  void count_departure(int peer, const record& header, std::string_view name, transfer* send,
                       const message* relayed);
  void count_arrival(int peer, const record& header, const transfer* receive);
  void trace_arrival(int peer, const record& header, const transfer* receive);
  /// How many chunks a flow may have under way.
  [[nodiscard]] std::size_t window(const flow& moving) const;
  [[nodiscard]] flow flow_for(int peer, const record& offer) const {
    return {
        .peer = peer,
        .priority = offer.priority,
        .bytes = offer.bytes,
        .chunk_bytes = offer.has_verdict ? options_.limits.streamed_chunk_bytes : options_.limits.chunk_bytes,
        .owes_verdict = offer.has_verdict};
  }
  void end(transfer& over, failure_ptr why);

  // sending.cpp
  void note_send(transfer& send);
  /// Returns false if the value must first come home.
  bool announce(transfer& send);
  [[nodiscard]] bool leaves_from_device(transfer& send);
  [[nodiscard]] std::vector<hop> take_group(transfer& send);
  /// Sends to all the hops, each time giving the upper half to its first rank. The bytes are those of `send`
  /// or of `relayed`.
  void dispatch(const record& header, std::span<const hop> hops, std::string_view name, transfer* send,
                const std::shared_ptr<message>& relayed);
  /// One of those messages, which has its credit.
  void depart(int peer, record header, std::span<const hop> onward, std::string_view name, transfer* send,
              const std::shared_ptr<message>& relayed);
  void relay(const std::shared_ptr<message>& arrived);
  void note_decline(int peer, const record& decline);
  void note_grant(int peer, const record& grant);
  void give_verdict(outflow& moving);
  /// Returns whether it is over.
  bool pump(outflow& moving);
  [[nodiscard]] std::span<const std::byte> chunk_of(outflow& moving, flow::piece& next);
  void end_send(transfer& send);

  // receiving.cpp
  void note_receive(transfer& receive, bool ready);
  void post_receive(transfer& receive);
  void accept(int peer, const record& header, std::vector<hop> onward, std::string_view name,
              std::span<const std::byte> payload);
  void enqueue_offer(const std::shared_ptr<message>& offered);
  void grant_offers();
  /// Returns false if it cannot.
  bool grant_one(waiting_offers& offers);
  /// Reserves staging for an offer that has hops, or else leaves those to its sender.
  void accept_or_decline_relay(message& offered);
  [[nodiscard]] bool has_staging_room(std::size_t bytes, std::size_t usual_bytes) const;
  [[nodiscard]] bool may_stage(const message& offered);
  [[nodiscard]] bool may_be_deadlocked_by(const message& offered);
  [[nodiscard]] bool choose_destination(message& offered);
  bool pump(message& moving);
  void finish_inflow(const std::shared_ptr<message>& filled);
  void deliver_if_possible(transfer& receive);
  void deliver(transfer& receive, record::kind what, std::span<const std::byte> payload);
  /// Claims the host buffer, or says why the message cannot go there.
  [[nodiscard]] std::string prepare_destination(transfer& receive, std::size_t bytes);
  /// Ends a receive whose bytes are in place, unless there was a problem.
  void finish_receive(transfer& receive, std::string problem);
  void fail_waiting_receives(bool only_inferred);

  // credit.cpp
  [[nodiscard]] std::size_t credit_step() const;
  [[nodiscard]] peer_credit first_credit() const;
  /// Returns false if the message must wait. It may turn a value into an offer.
  [[nodiscard]] bool spend_credit(int peer, record& header);
  void ask_for_credit(int peer);
  void note_credit_request(int peer);
  [[nodiscard]] bool can_grant_credit() const;
  void note_credit(int peer, std::uint64_t bytes);
  void release_held(int peer);
  void renew_credit();

  // reusing.cpp
  void send_notices(bool at_once);
  void note_notices(int peer, std::span<const std::byte> list);
  /// Ends or announces a send or a check that is ready, or has it wait for its notice.
  void resolve_reuse(transfer& ready);
  /// A message has met the check.
  void note_stale_copy(transfer& check);
  /// In place of completing a check that has found a stale copy. The caller does not hold `mpi_lock`.
  void renew_copy(transfer& check);
  void end_reuse(transfer& over, const failure_ptr& why);

  // tagged_channels.cpp
  /// Returns false if the note is parked.
  [[nodiscard]] bool number_by_tag(note noted);
  void propose_to_forget(int peer, tag_sweep& sweep);
  void note_proposal(int peer, std::span<const std::byte> list);
  void note_forgotten(int peer, std::uint64_t which);

  // any_source.cpp
  /// Returns false if the receive may go straight to the matcher.
  bool queue_receive(transfer& receive);
  /// A message has come that no receive in the matcher has taken.
  void match_queued_receives(channel from);

  // stalled_messages.cpp
  /// The receives whose turn has come, and that have no message.
  [[nodiscard]] std::vector<const transfer*> waiting_receives();
  void report_bulk(stall_report& report) const;
  void tell_peers_if_busy();
  void note_busy_peer(const record& word);

  engine& runtime_;
  const int ranks_;
  const transport_options options_;

  // The poller's, under `mpi_lock`.
  std::unique_ptr<network> line_;
  std::size_t staged_bytes_ = 0;
  /// For the offers that this rank has undertaken to relay, until they are granted.
  std::size_t reserved_bytes_ = 0;
  bool winding_down_ = false;
  /// The device whose context is current during a poll: the last whose buffer MPI was given.
  memory_id context_;
  /// Set, to whether only inferred receives are meant, until the next poll.
  std::optional<bool> giving_up_;
  std::vector<note> reading_;
  std::function<void(int, const peer_notice&)> listener_;
  std::vector<std::pair<transfer*, failure_ptr>> ended_;
  int top_priority_ = 0;
  bool has_heard_ = false;
  /// For each peer, the sends whose turn has not come.
  std::vector<std::uint32_t> unready_sends_;
  unsigned polls_ = 0;
  clock::time_point told_peers_at_ = clock::now();

  send_numbering numbering_;
  /// The sends of each value that have not been announced.
  std::map<std::pair<data*, std::uint64_t>, std::vector<transfer*>> groups_;
  std::vector<transfer*> coming_home_;
  std::unordered_map<std::uint64_t, outflow> offered_;
  std::uint64_t offers_ = 0;
  std::vector<outflow> outflows_;
  std::vector<peer_credit> credits_;
  /// For each peer that has any, in order.
  std::map<int, std::deque<held_message>> held_;
  std::optional<patience> unanswered_;
  clock::time_point sent_notices_at_;
  tagged_channel_map tagged_sends_;
  tagged_channel_map tagged_receives_;
  std::map<int, tag_sweep> tag_sweeps_;

  matcher<transfer*, std::shared_ptr<message>> matcher_;
  /// By space and tag: receives from any source, and those behind them.
  std::map<std::pair<std::uint64_t, std::int64_t>, std::deque<transfer*>> queued_receives_;
  std::unordered_map<message*, std::shared_ptr<message>> ungranted_;
  std::map<int, waiting_offers> waiting_;
  std::uint64_t arrivals_ = 0;
  std::vector<int> free_slots_;
  std::vector<std::shared_ptr<message>> inflows_;
  /// What may be staged beyond the budget, and the wait for that to grow.
  std::size_t leeway_ = 0;
  std::optional<patience> cramped_;
  /// How often in a row that has run out, and how many nodes had finished by then.
  int cramped_rounds_ = 0;
  std::uint64_t finished_when_cramped_ = 0;
  std::set<int> refused_peers_;

  alignas(cache_line) reuse_ledger reuses_;

  alignas(cache_line) spin_lock notes_lock_;
  std::vector<note> notes_;
  std::map<int, std::vector<peer_notice>> untold_;
  std::atomic<bool> has_notes_{false};
  std::atomic<bool> listening_;
  /// Changes under `notes_lock_`.
  std::atomic<bool> active_{false};
  /// Transfers that have not ended, and activities. It rises under `notes_lock_`.
  std::atomic<std::int64_t> open_{0};
};

}  // namespace sidus::detail
