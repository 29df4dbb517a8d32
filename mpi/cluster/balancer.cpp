// Times the tiles that a rank owns, and carries out what distribution/load_survey.hpp decides.

#include <sidus/mpi/balancer.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "cluster/cluster_state.hpp"
#include "cluster/movable.hpp"
#include "distribution/load_survey.hpp"

namespace sidus::detail {
namespace {

/// Carries the survey's messages in the channels of a distributed handle that has no other use.
class survey_link final : public peer_link {
 public:
  survey_link(cluster_state& cluster, data& channels, std::source_location where)
      : cluster_(cluster), channels_(channels), where_(where) {}

  void send(int peer, words message) override {
    start(sent_.emplace_back(parcel{std::move(message)}), {peer, true});
  }
  words receive(int peer) override {
    parcel arriving;
    start(arriving, {peer, false});
    cluster_.messages().wait_for(ref_of(arriving.transfer), where_);
    arriving.handle = nullptr;
    return std::move(arriving.message);
  }
  void wait_for_sends() {
    for (const parcel& each : sent_) cluster_.messages().wait_for(ref_of(each.transfer), where_);
  }

 private:
  struct parcel {
    words message{};
    data_pointer handle{};
    task transfer{};
  };

  void start(parcel& moving, exchange with) {
    registration wanted = describe<words, 0>(label(channels_.name, where_), {});
    wanted.borrowed = true;
    wanted.address = &moving.message;
    moving.handle = cluster_.runtime().handles().create(wanted);
    const std::lock_guard held(submission_lock());
    moving.transfer = cluster_.runtime().flow().launch(
        cluster_.transfers().link(channels_, with, {.target = moving.handle.get()}, where_));
  }

  cluster_state& cluster_;
  data& channels_;
  const std::source_location where_;
  std::deque<parcel> sent_;
};

}  // namespace

class balancer_state {
 public:
  balancer_state(std::shared_ptr<cluster_state> cluster, std::vector<movable_pointer> data,
                 std::source_location where);
  ~balancer_state();
  balancer_state(const balancer_state&) = delete;
  balancer_state& operator=(const balancer_state&) = delete;

  mpi::load_report rebalance(std::source_location where);

 private:
  struct watched_handle {
    data* name;
    std::weak_ptr<const void> lifetime;
    std::size_t tile;
    /// What its meter read at the start.
    double load_before;
  };

  /// Starts to time this rank's tiles, from 0.
  void watch();
  void stop_watching();
  /// The time of its tasks, over the number of workers that share them.
  [[nodiscard]] double load_of(const time_meter& meter) const;
  [[nodiscard]] std::vector<tile_load> own_loads(const std::vector<std::size_t>& own) const;
  void require_data(std::source_location where) const;

  const std::shared_ptr<cluster_state> cluster_;
  const std::vector<movable_pointer> data_;
  const tile_curve curve_;
  data_pointer channels_;
  std::vector<watched_handle> watched_;
};

namespace {

time_meter& meter_of(data& name) {
  const family_member* const kin = membership_of(name).kin;
  return (kin != nullptr ? *kin->current : name).meter;
}

}  // namespace

balancer_state::balancer_state(std::shared_ptr<cluster_state> cluster, std::vector<movable_pointer> data,
                               std::source_location where)
    : cluster_(std::move(cluster)), data_(std::move(data)), curve_(data_.front()->counts()) {
  cluster_->messages().require_open(where);
  for (const movable_pointer& each : data_) {
    if (each->counts() == data_.front()->counts()) continue;
    misuse(where,
           fmt::format("cannot balance {} together with {}, whose tiles are not as many along each dimension",
                       data_.front()->name(), each->name()));
  }
  const label name("loads", where);
  if (cluster_->checks().is_on())
    cluster_->checks().log_creation(name, fmt::format("a balancer of {} tiles", curve_.size()));
  channels_ = cluster_->runtime().handles().create({name, 1, {}});
  cluster_->handles().give_owner(*channels_, cluster_->handles().reserve_ids(1), mpi::every_rank);
  watch();
  cluster_->runtime().builder().count_meter_users(1);
}

balancer_state::~balancer_state() {
  const std::lock_guard held(submission_lock());
  if (cluster_->runtime().stopped()) return;
  stop_watching();
  cluster_->runtime().builder().count_meter_users(-1);
}

void balancer_state::watch() {
  for (const movable_pointer& each : data_) {
    for (const std::size_t tile : each->own_tiles()) {
      for (data* name : each->handles_of(tile)) {
        watched_.push_back({name, lifetime_of(*name), tile, load_of(meter_of(*name))});
        ++meter_of(*name).watchers;
      }
    }
  }
}

void balancer_state::stop_watching() {
  for (const watched_handle& each : std::exchange(watched_, {})) {
    if (!each.lifetime.expired()) --meter_of(*each.name).watchers;
  }
}

double balancer_state::load_of(const time_meter& meter) const {
  const worker_inventory& workers = cluster_->runtime().workers();
  return static_cast<double>(meter.cpu_ns.load()) / std::max(workers.count(processor::cpu), 1) +
         static_cast<double>(meter.device_ns.load()) /
             static_cast<double>(std::max<std::size_t>(workers.device_count(), 1));
}

std::vector<tile_load> balancer_state::own_loads(const std::vector<std::size_t>& own) const {
  std::vector<tile_load> loads;
  loads.reserve(own.size());
  for (const std::size_t tile : own) loads.push_back({tile, 0});
  for (const watched_handle& each : watched_) {
    const auto found = std::ranges::lower_bound(loads, each.tile, {}, &tile_load::tile);
    if (found != loads.end() && found->tile == each.tile)
      found->load += static_cast<std::uint64_t>(load_of(meter_of(*each.name)) - each.load_before);
  }
  return loads;
}

void balancer_state::require_data(std::source_location where) const {
  for (const movable_pointer& each : data_) {
    if (each->has_ended())
      misuse(where, fmt::format("cannot rebalance {}, which has ended in whole or in part", each->name()));
  }
}

mpi::load_report balancer_state::rebalance(std::source_location where) {
  require_not_recording(cluster_->messages(), label("rebalance()", where));
  cluster_->wait(where);
  std::unique_lock held(submission_lock());
  require_data(where);
  movable& first = *data_.front();
  const std::vector<std::size_t> own = first.own_tiles();
  const std::vector<tile_load> loads = own_loads(own);
  const auto unlike =
      std::ranges::find_if(data_, [&](const movable_pointer& each) { return each->own_tiles() != own; });
  held.unlock();

  const auto owner = [&](std::size_t tile) {
    const std::lock_guard asking(submission_lock());
    return first.owner(tile);
  };
  const watched_wait watched(cluster_->runtime().stalls(), "rebalance()", where);
  survey_link link(*cluster_, *channels_, where);
  load_verdict verdict = survey_loads(link, {cluster_->messages().rank(), cluster_->messages().size(), curve_,
                                             owner, loads, static_cast<std::uint64_t>(data_.end() - unlike)});
  link.wait_for_sends();
  if (!verdict.has_same_sizes)
    misuse(where,
           fmt::format("cannot rebalance {}, since the ranks differ in its number of tiles", first.name()));
  if (verdict.objection != 0) {
    misuse(where, fmt::format("cannot rebalance {} together with {}, whose tiles have other owners",
                              first.name(), data_[data_.size() - verdict.objection]->name()));
  }

  const mpi::load_report report{verdict.measured, verdict.expected, !verdict.starts.empty()};
  held.lock();
  stop_watching();
  if (report.moved) {
    before_move(cluster_->messages(), label("rebalance()", where));
    new_owners owners{std::make_shared<const curve_distribution>(curve_, std::move(verdict.starts))};
    for (const movable_pointer& each : data_) each->move_to(owners, where);
  }
  watch();
  held.unlock();  // The link's handles wait for their ends.
  return report;
}

}  // namespace sidus::detail

namespace sidus::mpi {

void balancer::start(const detail::cluster_at& world, std::vector<detail::movable_pointer> data) {
  const std::lock_guard held(detail::submission_lock());
  state_ = std::make_shared<detail::balancer_state>(detail::door::state(world.world), std::move(data),
                                                    world.where);
}

load_report balancer::rebalance(std::source_location where) {
  if (!state_) detail::misuse(where, "the balancer is moved-from");
  return state_->rebalance(where);
}

}  // namespace sidus::mpi
