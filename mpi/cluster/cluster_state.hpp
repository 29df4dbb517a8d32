#pragma once

#include <memory>
#include <optional>
#include <set>
#include <source_location>
#include <string>

#include "cluster/data_distributor.hpp"
#include "cluster/message_port.hpp"
#include "cluster/program_requests.hpp"
#include "cluster/rank_access.hpp"
#include "cluster/task_inserter.hpp"

namespace sidus::detail {

/// One rank of a cluster. It owns the parts that work without a collective, and joins them to the runtime.
/// `mpi_cluster` adds the collectives.
class SIDUS_INTERNAL cluster_state : public progress_source,
                                     public std::enable_shared_from_this<cluster_state> {
 public:
  virtual ~cluster_state();
  cluster_state(const cluster_state&) = delete;
  cluster_state& operator=(const cluster_state&) = delete;

  /// Collective, as is `close`.
  virtual void wait(std::source_location where) = 0;

  [[nodiscard]] engine& runtime() const { return *runtime_; }
  [[nodiscard]] message_port& messages() { return port_; }
  [[nodiscard]] program_requests& requests() { return requests_; }
  [[nodiscard]] task_inserter& tasks() { return inserter_; }
  [[nodiscard]] data_distributor& handles() { return distributor_; }
  [[nodiscard]] family_mover& families() { return families_; }
  [[nodiscard]] rank_access& accesses() { return accesses_; }
  [[nodiscard]] inferred_transfers& transfers() { return transfers_; }
  [[nodiscard]] const task_validator& validator() const { return validator_; }
  [[nodiscard]] program_check& checks() { return check_; }

 protected:
  /// The client, which may be null, lives until the cluster is closed.
  cluster_state(std::shared_ptr<engine> runtime, thread_support threading, port_client* client = nullptr);
  /// Comes once, before any use.
  void open(std::shared_ptr<const roster> ranks, std::unique_ptr<network> line,
            const transport_options& options);
  /// Comes last, when nothing is open. The texts are for `message_port::shut`.
  void shut(const std::set<std::string>& reported = {});
  /// Comes before the ranks wait for everything. It sends the parts of all open reductions to their owners.
  void prepare_to_wait();

  bool poll() noexcept override;
  [[nodiscard]] bool has_open_work() const noexcept override { return port_.carrier().has_open_work(); }

  const std::shared_ptr<engine> runtime_;
  port_client* const client_;
  message_port port_;
  const std::shared_ptr<ownership_domain> home_ = std::make_shared<ownership_domain>();
  inferred_transfers transfers_{port_, *home_};

 private:
  void stop_settling();

  program_requests requests_{*runtime_, port_.threading() != thread_support::funneled};
  copy_manager copies_{port_, *home_, transfers_};
  distributed_reductions reductions_{port_, transfers_, copies_};
  task_validator validator_{port_, *home_};
  program_check check_{port_, *home_};
  const cluster_parts parts_{*runtime_, port_, *home_, transfers_, copies_, reductions_, validator_, check_};
  task_inserter inserter_{parts_};
  family_mover families_{parts_};
  data_distributor distributor_{parts_, families_};
  rank_access accesses_{parts_};
  std::optional<stall_reporter> reporter_;
};

}  // namespace sidus::detail
