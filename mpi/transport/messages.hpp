#pragma once

// The things that the transport deals in.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/host_lease.hpp"
#include "net/network.hpp"
#include "transport/bulk_channel.hpp"
#include "transport/matching.hpp"
#include "transport/options.hpp"
#include "transport/reuse_ledger.hpp"

namespace sidus::detail {

class stall_report;
class transfer_inbox;
struct message;

/// A batch is a row of these. Each is followed by its hops, the name of its handle, and then a value or a
/// failure's text.
struct record {
  enum class kind : std::uint8_t {
    value,
    failure,
    /// The handle has no value, and that is no failure yet.
    absent,
    /// A large or synchronous value, which follows in chunks once it is granted. It has `offer_details`.
    offer,
    /// `number` is the `bulk_route`.
    grant,
    /// Whether a value that was offered from a device or the disk has reached its host: if not, the text says
    /// why.
    verdict,
    /// A failure that the program asked for.
    cancelled,
    /// The sender owes a message, and last knew of some activity `number` nanoseconds ago.
    busy,
    /// The rank has no room to relay an offer, so its sender must serve the hops.
    decline,
    /// `number` is what the message costs that waits for it, or 0.
    credit_request,
    /// For `number` bytes of values that ride in records. 0 is a refusal.
    credit,
    /// A list of `reuse_notice`.
    reuses,
    /// A list of tags' channels that the sender would like to forget.
    forget,
    /// `number` has a bit for each of those that the receiver has forgotten.
    forgotten,
    /// A list of `peer_notice`.
    notices,
    /// It holds a message's place in its channel. The value comes down a tree, in `tree_channel`, where its
    /// number is this record's stamp.
    forwarded,
    /// Where the slot's next chunk lies in its sender's host memory.
    location,
    /// The slot's next `number` bytes are at offset `stamp` in their sender's outlet, or the text says why
    /// not.
    piece,
    /// The oldest location or piece of the offer has been copied or, if `number` is 1, could not be read.
    taken,
  };
  static constexpr kind last_kind = kind::taken;

  kind what;
  bool ends_run = false;
  bool synchronous = false;
  bool has_verdict = false;
  std::uint16_t name_bytes = 0;
  std::uint16_t hops = 0;
  /// The rank whose value it is or, for a grant, a verdict, a location and a piece, the slot.
  std::int32_t origin = 0;
  std::int32_t priority = 0;
  std::uint64_t space = 0;
  std::int64_t tag = 0;
  std::uint64_t number = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offer = 0;
  std::uint64_t stamp = 0;
};

/// A few words from the layer above to its counterpart on another rank. The transport does not read them.
using peer_notice = std::array<std::uint64_t, 4>;

/// A rank that a value is for, and its number in that rank's channel.
struct hop {
  std::int64_t rank;
  std::uint64_t number;
};

/// The nodes that have used a copy so far. Copies of the list share their entries, so each costs the same
/// however long it is, and another thread may read one while this one grows.
class copy_users {
 public:
  explicit operator bool() const { return entries_ != nullptr; }
  [[nodiscard]] std::span<const task_ref> all() const { return {entries_.get(), size_}; }
  void add(task_ref user) {
    if (size_ == capacity_) {
      const copy_users full = std::exchange(*this, {});
      capacity_ = 2 * (full.size_ - static_cast<std::size_t>(std::ranges::count_if(full.all(), is_done))) + 8;
      entries_ = std::make_shared<task_ref[]>(capacity_);
      for (const task_ref each : full.all()) {
        if (!is_done(each)) add(each);
      }
    }
    entries_.get()[size_++] = user;
  }

 private:
  std::shared_ptr<task_ref[]> entries_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// A copy that is stale at a read, on a rank that then submits a write, is what ranks see that swap the two.
/// The poller finds the one and the submitter the other, in either order, and the second reports it.
struct swap_evidence {
  static constexpr unsigned found_stale = 1, written = 2;
  /// Returns whether this completes it.
  [[nodiscard]] bool add(unsigned fact) { return found.fetch_or(fact) == ((found_stale | written) ^ fact); }

  /// No swap spans a `cluster::wait()`.
  std::uint64_t waits_before = 0;
  std::atomic<unsigned> found{0};
};

/// Logs that as a failure.
void report_swap(engine& runtime, const data& target, int owner);

/// For a transfer that stands for a read of a copy which the reader has had already.
struct reuse_details {
  std::shared_ptr<reuse> read;
  /// The reader still has the copy, and only waits to hear that it is current.
  bool is_check;
  /// What must end before a stale copy is replaced.
  copy_users earlier{};
  std::shared_ptr<swap_evidence> evidence{};
  /// The task that is skipped if the check fails.
  task_ref reader{};
  bool has_found_stale = false;
  /// What this sum gains if the read turns out to take a message.
  std::atomic<std::uint64_t>* imbalance;
  std::uint64_t correction;
};

/// The closure of a send or a receive in the graph.
struct SIDUS_INTERNAL transfer {
  static constexpr node_kind kind_of_node = node_kind::transfer;
  bool streams();
  bool start(node& started, const failure_ptr& input_failure);
  [[nodiscard]] std::string describe() const;
  /// Names it as a cause of a stall.
  void blame(stall_report& report, std::string_view reason) const;
  [[nodiscard]] bool is_check() const { return reuses && reuses->is_check; }

  data* target;
  channel route{};
  bool sending = false;
  bool synchronous = false;
  bool absent = false;
  /// A value that is known to be absent is sent as that, not as a failure.
  bool migrates = false;
  /// A receive takes a shorter message too, into its first elements.
  bool may_be_short = false;
  int priority = 0;
  /// Given with an inferred transfer whose handle has no tag, and otherwise the poller's.
  std::uint64_t number = 0;
  /// Unless it is 0, sends of one handle with the same version carry the same value. One that is not
  /// inferred then needs a stamp that no other send of this rank has.
  std::uint64_t version = 0;
  /// A word of the caller's that travels with a send. A receive stores it at `stamp_to` just before it ends.
  std::uint64_t stamp = 0;
  std::uint64_t* stamp_to = nullptr;
  /// If set, its bytes travel in place of those that the handle's interface gives. An opaque handle needs
  /// one.
  std::unique_ptr<packed_image> image{};
  std::unique_ptr<reuse_details> reuses{};
  /// For a handle that is named by a tag: it expires when the handle ends.
  std::weak_ptr<const void> named_by_tag{};

  transfer_inbox* carrier = nullptr;
  node* self = nullptr;
  failure_ptr failed_input{};
  /// The value was still on a device when the send's turn came.
  bool on_device = false;

  // The poller's.
  bool ready = false;
  bool in_group = false;
  /// Another send has carried the value for it.
  bool served = false;
  /// The device from which it has offered to send the value, or the host.
  memory_id outlet{};
  /// The device whose replica is its `loan`.
  memory_id lender{};
  /// How many of its messages still need its bytes.
  int holds = 0;
  std::size_t received_bytes = 0;
  replica* loan = nullptr;
  host_lease host{};
  std::shared_ptr<message> matched{};
};

/// The chunks of one large value between two ranks.
struct flow {
  /// How many chunks it may have under way, beside flows of which the most urgent has this priority.
  [[nodiscard]] std::size_t window(int top_priority) const { return priority == top_priority ? 4 : 1; }
  /// The size of the next chunk, or 0 if none may start now.
  [[nodiscard]] std::size_t next_chunk(std::size_t window) const {
    return posted - done < window * chunk_bytes ? std::min(chunk_bytes, bytes - posted) : 0;
  }
  /// Counts the chunks that have ended as done. Returns whether there was any.
  bool collect_chunks();
  /// For a stall report.
  [[nodiscard]] std::string describe_stop() const;

  int peer = 0;
  int slot = 0;
  int priority = 0;
  std::size_t bytes = 0;
  std::size_t chunk_bytes = 0;
  std::size_t posted = 0;
  std::size_t done = 0;
  bool owes_verdict = false;
  /// Both are set by the grant.
  bulk_route route = bulk_route::network;
  std::unique_ptr<bulk_channel> line{};
};

[[nodiscard]] inline flow flow_for(int peer, const record& offer, const transport_limits& limits) {
  return {.peer = peer,
          .priority = offer.priority,
          .bytes = offer.bytes,
          .chunk_bytes = offer.has_verdict ? limits.streamed_chunk_bytes : limits.chunk_bytes,
          .owes_verdict = offer.has_verdict};
}

/// A message that is about to leave. Its bytes are a send's, or those of a message that this rank relays.
struct departure {
  record header;
  std::span<const hop> onward;
  std::string_view name;
  transfer* send;
  std::shared_ptr<message> relayed;
};

/// A departure that has to wait, and so keeps its own route and name.
struct held_message {
  explicit held_message(const departure& leaving)
      : header(leaving.header),
        onward(leaving.onward.begin(), leaving.onward.end()),
        name(leaving.name),
        send(leaving.send),
        relayed(leaving.relayed) {}
  [[nodiscard]] departure view() const { return {header, onward, name, send, relayed}; }

  record header;
  std::vector<hop> onward;
  std::string name;
  transfer* send;
  std::shared_ptr<message> relayed;
};

/// Memory for a message that has no destination yet, which counts in the host's budget and in `total`.
class staging {
 public:
  staging() = default;
  ~staging() { clear(); }
  staging(const staging&) = delete;
  staging& operator=(const staging&) = delete;

  void allocate(std::size_t bytes, host_memory& memory, std::size_t& total) {
    clear();
    buffer_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    memory_ = &memory;
    total_ = &total;
    size_ = bytes;
    memory.charge_early(bytes);
    total += weight(bytes);
  }
  /// The bytes stay, but count no longer.
  void refund() {
    if (memory_ == nullptr) return;
    std::exchange(memory_, nullptr)->refund_early(size_);
    *total_ -= weight(size_);
  }
  void clear() {
    refund();
    buffer_.reset();
  }

  explicit operator bool() const { return buffer_ != nullptr; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {buffer_.get(), size_}; }

 private:
  /// A message takes about this much however little it carries.
  static std::size_t weight(std::size_t bytes) { return std::max<std::size_t>(bytes, 320); }

  std::unique_ptr<std::byte[]> buffer_;
  std::size_t size_ = 0;
  host_memory* memory_ = nullptr;
  std::size_t* total_ = nullptr;
};

/// What has come for a receive, unless it could go straight in. The flow is for an offer.
struct message : flow {
  message() = default;
  /// Its channel may be writing to its staging.
  ~message() { line.reset(); }
  message(const message&) = delete;
  message& operator=(const message&) = delete;

  [[nodiscard]] bool is_inferred() const { return channel{.space = header.space}.inferred(); }
  [[nodiscard]] bool has_ready_receive() const { return receive != nullptr && receive->ready; }
  /// Whether its chunks go straight into a device's buffer.
  [[nodiscard]] bool goes_to_device() const { return for_device && for_device->direct; }

  record header{};
  offer_details details{};
  std::string name;
  /// The ranks that this one must pass it on to.
  std::vector<hop> onward;
  /// Whether the staging holds all of the value, or the failure's text.
  bool arrived = false;
  staging staged;
  transfer* receive = nullptr;
  /// Orders the offers that wait for a grant.
  std::uint64_t arrival = 0;
  /// Until then, an offer waits for its receive and is not staged.
  clock::time_point stage_after{};
  /// Whether its device is to copy it from the sender's.
  bool is_fetched_by_device = false;
  /// Set while a device takes part.
  std::unique_ptr<inflow> for_device;
  memory_id device{};
  std::string verdict;
};

/// "with tag 7", for a channel that has one.
[[nodiscard]] std::string describe_tag(const channel& route);

/// The low bits of a channel's space; the rest tell clusters apart.
enum class space_kind : std::uint8_t { counted = 1, tagged = 2, edge = 3 };

/// The program's own channels need their messages in order, which a tree does not keep. So it has this one.
[[nodiscard]] inline channel tree_channel(int origin) {
  return {0, origin, static_cast<std::uint64_t>(space_kind::edge)};
}

[[nodiscard]] inline bool is_named_by_tag(const channel& route) {
  return static_cast<space_kind>(route.space % 4) == space_kind::tagged;
}

[[nodiscard]] inline bool has_tag(const channel& route) {
  return !route.inferred() || is_named_by_tag(route);
}

}  // namespace sidus::detail
