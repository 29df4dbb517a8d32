#include "net/wire.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace sidus::detail {
namespace {

constexpr std::size_t spare_limit = 64;

// A request is a pointer or an integer, depending on the MPI.
static_assert(sizeof(MPI_Request) <= sizeof(network::chunk));

network::chunk as_chunk(MPI_Request request) {
  network::chunk started = 0;
  std::memcpy(&started, &request, sizeof(MPI_Request));
  return started;
}

void cancel_receives(std::span<MPI_Request> receives) {
  for (MPI_Request& idle : receives) {
    if (idle == MPI_REQUEST_NULL) continue;
    MPI_Cancel(&idle);
    MPI_Wait(&idle, MPI_STATUS_IGNORE);
  }
}

bool have_all_ended(std::span<MPI_Request> requests) {
  return std::ranges::all_of(requests, [](MPI_Request& each) {
    int over = 0;
    MPI_Test(&each, &over, MPI_STATUS_IGNORE);
    return over != 0;
  });
}

}  // namespace

wire::wire(MPI_Comm ranks, int first_tag)
    : ranks_(ranks), first_tag_(first_tag), inbox_(posted_receives * batch_bytes) {
  int size = 0;
  MPI_Comm_size(ranks, &size);
  peers_.resize(static_cast<std::size_t>(size));
  batches_sent_.resize(peers_.size());
  for (std::size_t index = 0; index != posted_receives; ++index) post_receive(index);
}

wire::~wire() { stop_receiving(); }

void wire::exchange_farewells(int peer) {
  // Any slot's tag will do, since a farewell follows all of its sender's chunks.
  const int tag = first_tag_ + 1;
  MPI_Irecv(nullptr, 0, MPI_BYTE, peer, tag, ranks_, &farewell_receives_.emplace_back(MPI_REQUEST_NULL));
  MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, ranks_, &farewell_sends_.emplace_back(MPI_REQUEST_NULL));
}

bool wire::has_parted() {
  return !reap() && have_all_ended(farewell_sends_) && have_all_ended(farewell_receives_);
}

void wire::stop_receiving() {
  cancel_receives(receives_);
  cancel_receives(farewell_receives_);
}

void wire::post_receive(std::size_t index) {
  MPI_Irecv(&inbox_[index * batch_bytes], batch_bytes, MPI_BYTE, MPI_ANY_SOURCE, first_tag_, ranks_,
            &receives_[index]);
}

std::optional<wire::batch> wire::receive() {
  // Receives match in the order of posting but may finish in any, so only the oldest is looked at.
  if (std::exchange(lent_, false)) post_receive((batches_received_ - 1) % posted_receives);
  const std::size_t index = batches_received_ % posted_receives;
  int arrived = 0;
  MPI_Status status;
  MPI_Test(&receives_[index], &arrived, &status);
  if (arrived == 0) return std::nullopt;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  ++batches_received_;
  lent_ = true;
  return batch{status.MPI_SOURCE, {&inbox_[index * batch_bytes], static_cast<std::size_t>(bytes)}};
}

std::byte* wire::append(int peer, std::size_t bytes) {
  std::vector<std::byte>& filling = peers_[static_cast<std::size_t>(peer)].filling;
  if (filling.empty()) filling_peers_.push_back(peer);
  if (filling.size() + bytes > batch_bytes) send_batch(peer);
  if (filling.capacity() == 0 && !spare_.empty()) {
    filling = std::move(spare_.back());
    spare_.pop_back();
  }
  filling.resize(filling.size() + bytes);
  return filling.data() + filling.size() - bytes;
}

void wire::flush() {
  for (const int peer : filling_peers_) send_batch(peer);
  filling_peers_.clear();
}

void wire::send_batch(int peer) {
  peer_state& to = peers_[static_cast<std::size_t>(peer)];
  if (to.out.empty()) busy_peers_.push_back(peer);
  sent_batch& sent = to.out.emplace_back(sent_batch{std::exchange(to.filling, {}), MPI_REQUEST_NULL});
  MPI_Isend(sent.records.data(), static_cast<int>(sent.records.size()), MPI_BYTE, peer, first_tag_, ranks_,
            &sent.request);
  ++batches_sent_[static_cast<std::size_t>(peer)];
}

bool wire::reap(peer_state& peer) {
  for (; peer.oldest != peer.out.size(); ++peer.oldest) {
    sent_batch& sent = peer.out[peer.oldest];
    int gone = 0;
    MPI_Test(&sent.request, &gone, MPI_STATUS_IGNORE);
    if (gone == 0) break;
    std::vector<std::byte> buffer = std::move(sent.records);
    buffer.clear();
    if (spare_.size() < spare_limit) spare_.push_back(std::move(buffer));
  }
  if (2 * peer.oldest >= peer.out.size()) {
    peer.out.erase(peer.out.begin(),
                   peer.out.begin() + static_cast<std::ptrdiff_t>(std::exchange(peer.oldest, 0)));
  }
  return peer.out.empty();
}

bool wire::reap() {
  std::erase_if(busy_peers_, [&](int peer) { return reap(peers_[static_cast<std::size_t>(peer)]); });
  return !busy_peers_.empty();
}

network::chunk wire::send_chunk(int peer, int slot, std::span<const std::byte> bytes) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, first_tag_ + slot, ranks_,
            &request);
  return as_chunk(request);
}

network::chunk wire::receive_chunk(int peer, int slot, std::span<std::byte> bytes) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, first_tag_ + slot, ranks_,
            &request);
  return as_chunk(request);
}

bool wire::has_ended(chunk started) {
  MPI_Request request = MPI_REQUEST_NULL;
  std::memcpy(&request, &started, sizeof(MPI_Request));
  int over = 0;
  MPI_Test(&request, &over, MPI_STATUS_IGNORE);
  return over != 0;
}

}  // namespace sidus::detail
