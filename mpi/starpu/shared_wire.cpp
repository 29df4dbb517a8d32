#include "shared_wire.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "net/mpi_lifetime.hpp"
#include "transport/messages.hpp"

namespace sidus::detail::capi {

int first_shared_tag() {
  int* highest = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&highest), &found);
  return std::max(std::min(*highest / 8 * 7, *highest - static_cast<int>(network::most_slots)), 0);
}

struct lasting_wire {
  struct peer_sessions {
    std::uint64_t announced = 0;
    /// How many more sessions it has had than this rank.
    std::uint64_t lead = 0;
    /// Whether a batch has gone to it or come from it.
    bool has_talked = false;
  };
  struct kept_batch {
    std::uint64_t session;
    std::vector<std::byte> records;
  };

  lasting_wire(MPI_Comm over, int first_tag, int size)
      : line(over, first_tag), peers(static_cast<std::size_t>(size)) {}

  [[nodiscard]] peer_sessions& of(int peer) { return peers[static_cast<std::size_t>(peer)]; }
  [[nodiscard]] bool is_due(int peer, std::uint64_t theirs) { return theirs <= session + of(peer).lead; }

  wire line;
  std::uint64_t session = 0;
  std::vector<peer_sessions> peers;
  std::map<int, std::deque<kept_batch>> kept;
  std::atomic<progress_source*> user{nullptr};
};

namespace {

/// An announcement is a batch of this size, which no record has.
constexpr std::size_t announcement_bytes = sizeof(std::uint64_t);
static_assert(announcement_bytes < sizeof(record));

struct wire_table {
  /// No MPI call is made under it.
  std::mutex lock;
  std::vector<lasting_wire*> live;
  /// Under `mpi_lock`: those whose last batches or farewells are under way.
  std::list<std::unique_ptr<lasting_wire>> retired;
  int key = MPI_KEYVAL_INVALID;
};

/// Never destroyed, since MPI may be finalised at exit.
wire_table& wires() {
  static wire_table& all = *new wire_table;
  return all;
}

/// The caller holds `mpi_lock`.
void drop_parted_wires() {
  std::erase_if(wires().retired, [](const auto& each) { return each->line.has_parted(); });
}

void bid_farewell(lasting_wire& ending) {
  while (const std::optional<network::batch> arrived = ending.line.receive())
    ending.of(arrived->peer).has_talked = true;
  for (int peer = 0; std::cmp_not_equal(peer, ending.peers.size()); ++peer) {
    if (ending.of(peer).has_talked) ending.line.exchange_farewells(peer);
  }
}

void retire_wire(lasting_wire* ending, bool is_finalizing) {
  {
    const std::lock_guard held(wires().lock);
    if (std::erase(wires().live, ending) == 0) return;
  }
  if (progress_source* user = ending->user) user->close();
  const std::lock_guard held(mpi_lock());
  wires().retired.emplace_back(ending);
  if (!is_finalizing) bid_farewell(*ending);
  drop_parted_wires();
}

int retire_with_communicator(MPI_Comm /*ranks*/, int /*key*/, void* entry, void* /*extra*/) {
  retire_wire(static_cast<lasting_wire*>(entry), false);
  return MPI_SUCCESS;
}

int retire_all_wires(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  std::unique_lock held(wires().lock);
  const std::vector<lasting_wire*> left = wires().live;
  held.unlock();
  for (lasting_wire* each : left) retire_wire(each, true);
  const std::lock_guard in_mpi(mpi_lock());
  drop_parted_wires();
  for (const auto& each : wires().retired) each->line.stop_receiving();
  return MPI_SUCCESS;
}

lasting_wire& wire_of(MPI_Comm ranks) {
  drop_parted_wires();
  int& key = wires().key;
  if (key == MPI_KEYVAL_INVALID) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, retire_with_communicator, &key, nullptr);
    // MPI_Finalize deletes the attributes of MPI_COMM_SELF before it does anything else.
    int at_finalize = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, retire_all_wires, &at_finalize, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, at_finalize, nullptr);
    MPI_Comm_free_keyval(&at_finalize);
  }
  lasting_wire* known = nullptr;
  int found = 0;
  MPI_Comm_get_attr(ranks, key, static_cast<void*>(&known), &found);
  if (found != 0) return *known;
  int size = 0;
  MPI_Comm_size(ranks, &size);
  auto* const fresh = new lasting_wire(ranks, first_shared_tag(), size);
  MPI_Comm_set_attr(ranks, key, fresh);
  const std::lock_guard held(wires().lock);
  wires().live.push_back(fresh);
  return *fresh;
}

}  // namespace

shared_wire::shared_wire(MPI_Comm ranks, progress_source& user)
    : state_(wire_of(ranks)), line_(state_.line), is_announced_(state_.peers.size()) {
  ++state_.session;
  state_.user = &user;
}

shared_wire::~shared_wire() { state_.user = nullptr; }

std::byte* shared_wire::append(int peer, std::size_t bytes) {
  if (!is_announced_[static_cast<std::size_t>(peer)]) [[unlikely]] {
    is_announced_[static_cast<std::size_t>(peer)] = true;
    state_.of(peer).has_talked = true;
    std::memcpy(line_.append(peer, announcement_bytes), &state_.session, announcement_bytes);
    line_.flush();
  }
  return line_.append(peer, bytes);
}

std::optional<network::batch> shared_wire::receive() {
  for (auto each = state_.kept.begin(); each != state_.kept.end(); ++each) {
    const int peer = each->first;
    std::deque<lasting_wire::kept_batch>& batches = each->second;
    if (!state_.is_due(peer, batches.front().session)) continue;
    lent_ = std::move(batches.front().records);
    batches.pop_front();
    if (batches.empty()) state_.kept.erase(each);
    return batch{peer, lent_};
  }
  while (const std::optional<batch> arrived = line_.receive()) {
    std::uint64_t& session = state_.of(arrived->peer).announced;
    if (arrived->records.size() == announcement_bytes) {
      std::memcpy(&session, arrived->records.data(), announcement_bytes);
      state_.of(arrived->peer).has_talked = true;
    } else if (state_.is_due(arrived->peer, session)) {
      return arrived;
    } else {
      state_.kept[arrived->peer].push_back({session, {arrived->records.begin(), arrived->records.end()}});
    }
  }
  return std::nullopt;
}

bool shared_wire::is_first_session() const { return state_.session == 1; }

bool shared_wire::has_kept_batches() const { return !state_.kept.empty(); }

void shared_wire::follow(int peer) {
  // A rank that is not known to be in a later session may yet send the message in this one.
  if (peer == any_source && state_.kept.size() + 1 < state_.peers.size()) return;
  for (const auto& [sender, batches] : state_.kept) {
    if ((peer == any_source || peer == sender) && !state_.is_due(sender, batches.front().session))
      state_.of(sender).lead = batches.front().session - state_.session;
  }
}

}  // namespace sidus::detail::capi
