#include "cluster/cluster_state.hpp"

#include "base/diagnostics.hpp"

namespace sidus::detail {

cluster_state::cluster_state(std::shared_ptr<engine> runtime, thread_support threading, port_client* client)
    : runtime_(std::move(runtime)), client_(client), port_(*runtime_, threading) {}

cluster_state::~cluster_state() {
  if (!port_.is_closed()) stop_settling();
}

void cluster_state::open(std::shared_ptr<const roster> ranks, std::unique_ptr<network> line,
                         const transport_options& options) {
  const auto size = static_cast<int>(ranks->members.size());
  transport_options named = options;
  if (recorder* trace = runtime_->trace()) {
    named.traced_as =
        trace->joined(ranks->identity, options.rank, size, rank_in_job() >= 0 ? rank_in_job() : options.rank);
  }
  home_->ranks = std::move(ranks);
  home_->families = &families_;
  home_->before_release = [this](data& ending) {
    reductions_.settle_within(ending);
    families_.before_release(ending);
  };
  port_.open(size, std::move(line), named);
  if (client_ != nullptr) {
    client_->attach(port_);
    port_.carrier().listen_to_notices(
        [this](int peer, const peer_notice& notice) { client_->hear(peer, notice); });
  }
  reporter_.emplace(runtime_->stalls(), [this](stall_report& report) {
    port_.carrier().report_stall(report);
    if (client_ != nullptr) client_->report_stall(report);
  });
  runtime_->polled().add(*this, !options.background);
  runtime_->admissions().shedders().add(this, [this](std::size_t missing_bytes, bool at_submission) {
    if (!distributor_.has_distributed_data()) return false;
    const std::lock_guard held(submission_lock());
    // A task that is starved already cannot wait for the readers of a copy, which may come after it.
    return copies_.evict_copies(*home_, missing_bytes, !at_submission);
  });
}

void cluster_state::stop_settling() {
  const std::lock_guard held(submission_lock());
  home_->before_release = nullptr;
}

void cluster_state::shut(const std::set<std::string>& reported) {
  stop_settling();
  port_.mark_closed();
  reporter_.reset();
  runtime_->admissions().shedders().remove(this);
  runtime_->polled().remove(*this);
  requests_.shut();
  port_.shut(reported);
}

void cluster_state::prepare_to_wait() {
  const std::lock_guard held(submission_lock());
  copies_.note_wait();
  reductions_.settle_all(false);
}

bool cluster_state::poll() noexcept {
  try {
    bool moved = port_.carrier().poll();
    moved = requests_.poll() || moved;
    return (client_ != nullptr && client_->after_poll()) || moved;
  } catch (const std::bad_alloc&) {
    fatal(located_on_rank("there is no memory for a message"));
  } catch (...) {
    fatal(located_on_rank(text_of(std::current_exception())));
  }
}

}  // namespace sidus::detail
