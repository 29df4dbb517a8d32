#include "fake_job.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <ranges>

#include "cluster/cluster_state.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using detail::network;

class fake_rank final : public detail::cluster_state {
 public:
  fake_rank(sidus::runtime& local, std::shared_ptr<const detail::roster> ranks, std::unique_ptr<network> line,
            const detail::transport_options& options)
      : cluster_state(detail::door::inside(local)->shared_from_this(), detail::thread_support::funneled) {
    open(std::move(ranks), std::move(line), options);
  }

  void wait(std::source_location /*where*/) override { prepare_to_wait(); }
  void close() noexcept override {
    if (!port_.is_closed()) shut();
  }

 private:
  void wait_while_unwinding(const std::function<bool()>& /*over*/) noexcept override {}
};

}  // namespace

struct fake_job::fabric {
  struct parcel {
    std::uint64_t due;
    std::vector<std::byte> bytes;
  };
  struct chunk {
    std::span<std::byte> bytes;
    std::uint64_t due;
    bool over = false;
  };
  /// Chunks meet in order.
  struct pipe {
    std::deque<chunk*> sends;
    std::deque<chunk*> receives;
  };

  std::uint64_t soon() { return now + random() % 12; }

  std::mt19937 random;
  std::uint64_t now = 0;
  /// For each rank, by sender.
  std::vector<std::map<int, std::deque<parcel>>> inboxes;
  std::map<std::tuple<int, int, int>, pipe> pipes{};
  std::vector<shipment> shipments{};
  std::size_t in_flight = 0;
  std::size_t chunks = 0;
  std::map<detail::record::kind, std::size_t> records{};
};

class fake_job::port final : public network {
 public:
  port(fabric& shared, int rank) : fabric_(shared), rank_(rank) {}

  std::byte* append(int peer, std::size_t bytes) override {
    std::vector<std::vector<std::byte>>& records = filling_[peer];
    EXPECT_LE(bytes, batch_bytes);
    return records.emplace_back(bytes).data();
  }

  void flush() override {
    for (const auto& [peer, records] : std::exchange(filling_, {})) {
      fabric::parcel& sent = fabric_.inboxes[static_cast<std::size_t>(peer)][rank_].emplace_back(
          fabric::parcel{fabric_.soon(), {}});
      ++fabric_.in_flight;
      for (const std::vector<std::byte>& each : records) {
        sent.bytes.insert(sent.bytes.end(), each.begin(), each.end());
        detail::record header{};
        std::memcpy(&header, each.data(), sizeof header);
        ++fabric_.records[header.what];
        if (header.what != detail::record::kind::value && header.what != detail::record::kind::offer)
          continue;
        const auto* name =
            reinterpret_cast<const char*>(each.data()) + sizeof header + header.hops * sizeof(detail::hop);
        fabric_.shipments.push_back({rank_, peer, header.origin, {name, header.name_bytes}});
      }
    }
  }
  bool reap() override { return false; }

  std::optional<batch> receive() override {
    auto& inbox = fabric_.inboxes[static_cast<std::size_t>(rank_)];
    if (inbox.empty()) return std::nullopt;
    const auto from = std::next(inbox.begin(), static_cast<std::ptrdiff_t>(fabric_.random() % inbox.size()));
    if (from->second.front().due > fabric_.now) return std::nullopt;
    const int peer = from->first;
    arrived_ = std::move(from->second.front().bytes);
    from->second.pop_front();
    if (from->second.empty()) inbox.erase(from);
    --fabric_.in_flight;
    return batch{peer, arrived_};
  }

  chunk send_chunk(int peer, int slot, std::span<const std::byte> bytes) override {
    return start({rank_, peer, slot}, &fabric::pipe::sends,
                 {const_cast<std::byte*>(bytes.data()), bytes.size()});
  }
  chunk receive_chunk(int peer, int slot, std::span<std::byte> bytes) override {
    return start({peer, rank_, slot}, &fabric::pipe::receives, bytes);
  }

  bool has_ended(chunk started) override {
    const auto found = chunks_.find(started);
    fabric::pipe& pipe = fabric_.pipes[found->second.first];
    while (!pipe.sends.empty() && !pipe.receives.empty() &&
           std::max(pipe.sends.front()->due, pipe.receives.front()->due) <= fabric_.now) {
      EXPECT_EQ(pipe.sends.front()->bytes.size(), pipe.receives.front()->bytes.size());
      std::ranges::copy(pipe.sends.front()->bytes, pipe.receives.front()->bytes.begin());
      for (std::deque<fabric::chunk*>* side : {&pipe.sends, &pipe.receives}) {
        side->front()->over = true;
        side->pop_front();
      }
      ++fabric_.chunks;
    }
    if (!found->second.second.over) return false;
    chunks_.erase(found);
    --fabric_.in_flight;
    return true;
  }

 private:
  using route = std::tuple<int, int, int>;

  chunk start(route way, std::deque<fabric::chunk*> fabric::pipe::*side, std::span<std::byte> bytes) {
    auto& entry = chunks_[++last_chunk_] = {way, {bytes, fabric_.soon()}};
    (fabric_.pipes[way].*side).push_back(&entry.second);
    ++fabric_.in_flight;
    return last_chunk_;
  }

  fabric& fabric_;
  const int rank_;
  std::map<int, std::vector<std::vector<std::byte>>> filling_;
  std::vector<std::byte> arrived_;
  std::map<chunk, std::pair<route, fabric::chunk>> chunks_;
  chunk last_chunk_ = 0;
};

fake_job::fake_job(int ranks, unsigned seed, const detail::transport_limits& limits, std::size_t tree_readers,
                   const std::map<int, std::size_t>& host_budgets)
    : fabric_(std::make_unique<fabric>(
          fabric{std::mt19937(seed), 0, decltype(fabric::inboxes)(static_cast<std::size_t>(ranks))})) {
  std::vector<detail::roster::member> members;
  for (int rank = 0; rank != ranks; ++rank)
    members.push_back(
        {static_cast<std::uint64_t>(rank), detail::bit(processor::cpu), host_budgets.contains(rank)});
  const auto all = std::make_shared<const detail::roster>(1, std::move(members));
  const std::size_t least_budget =
      host_budgets.empty() ? 0 : std::ranges::min(std::views::values(host_budgets));
  for (int rank = 0; rank != ranks; ++rank) {
    settings each = cpus(1);
    each.bind_workers = false;
    each.same_host_copies = false;
    if (host_budgets.contains(rank)) each.host_memory = host_budgets.at(rank);
    runtime& rt = *runtimes_.emplace_back(std::make_unique<runtime>(each));
    std::shared_ptr<detail::cluster_state> state =
        std::make_shared<fake_rank>(rt, all, std::make_unique<port>(*fabric_, rank),
                                    detail::transport_options{.rank = rank,
                                                              .background = false,
                                                              .listens = true,
                                                              .tree_readers = tree_readers,
                                                              .takes_devices = false,
                                                              .limits = limits,
                                                              .least_budget = least_budget});
    carriers_.push_back(&state->messages().carrier());
    // NOLINTNEXTLINE(modernize-make-unique): a cluster cannot be moved.
    worlds_.emplace_back(new mpi::cluster(detail::door::make<mpi::cluster>(std::move(state))));
  }
}

fake_job::~fake_job() {
  run();
  worlds_.clear();
  runtimes_.clear();
}

void fake_job::run_until(const std::function<bool()>& condition, int absent_rank) {
  while (!condition()) {
    ++fabric_->now;
    for (int rank = 0; rank != size(); ++rank) {
      if (rank != absent_rank) detail::door::inside(local(rank))->waits().poll_once();
    }
    std::this_thread::yield();
  }
}

void fake_job::run() {
  for (const auto& each : worlds_) each->wait();
  run_until([this] {
    return fabric_->in_flight == 0 && std::ranges::none_of(carriers_, &detail::transport::active) &&
           std::ranges::all_of(runtimes_, [](const auto& rt) {
             return detail::door::inside(*rt)->room().threads.all_finished();
           });
  });
}

std::uint64_t fake_job::nodes(int rank) const {
  return detail::door::inside(local(rank))->room().threads.finished();
}

const std::vector<fake_job::shipment>& fake_job::shipments() const { return fabric_->shipments; }

std::size_t fake_job::chunks() const { return fabric_->chunks; }

std::size_t fake_job::records(detail::record::kind what) const { return fabric_->records[what]; }

detail::transport& fake_job::carrier(int rank) const { return *carriers_[static_cast<std::size_t>(rank)]; }

}  // namespace sidus::test
