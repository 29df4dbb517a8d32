#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <thread>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "ownership.hpp"
#include "runtime/engine.hpp"
#include "session.hpp"
#include "transport.hpp"

namespace sidus::detail {

class cluster_state final : public progress_source, public std::enable_shared_from_this<cluster_state> {
 public:
  // Life and collective waits (cluster_life.cpp)

  cluster_state(std::shared_ptr<engine> runtime, MPI_Comm ranks, const transport_limits& limits = {});
  ~cluster_state() = default;
  cluster_state(const cluster_state&) = delete;
  cluster_state& operator=(const cluster_state&) = delete;

  /// Collective. The cluster's destructor, its runtime's or MPI_Finalize does it, whichever comes first.
  void close() noexcept override;
  void wait(std::source_location where);
  void wait_for(task_ref transfer, std::source_location where);
  [[nodiscard]] bool test(task_ref transfer);
  /// Throws if this thread cannot wait for messages.
  void require_may_wait_for_messages(std::source_location where) const;

  // Transfers and distributed tasks (task_insertion.cpp)

  task transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag, transfer_callback done,
                       std::source_location where);
  /// The first of `count` new ids for distributed handles.
  [[nodiscard]] std::int64_t reserve_ids(std::int64_t count);
  void give_owner(data& target, std::int64_t id, int owner);
  task submit(const submission& wanted);
  void bring_everywhere(std::span<const use> wanted, std::source_location where);
  /// Throws unless the cluster is open, and the handles are its own and may be used together.
  void check_distributed(std::span<const use> uses, const label& user) const;

  // Views, reductions and hints (distributed_data.cpp)

  [[nodiscard]] partition_parts partition(data* parent, std::span<const cut> cuts,
                                          std::source_location where);
  void discard(std::span<const use> targets, std::source_location where);
  void prefetch(std::span<const use> targets, int to, std::source_location where);
  void wont_use(std::span<const use> targets, std::source_location where);
  void before_release(data& target);

  void require_open(std::source_location where) const;
  [[nodiscard]] bool has_rank(int rank) const { return rank >= 0 && rank < size_; }
  [[noreturn]] void refuse_rank(int rank, std::string_view role, std::source_location where) const;

  [[nodiscard]] engine& runtime() const { return *runtime_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

 private:
  /// The lowest rank, or `size_`, that has failed, that is closing, and that is waiting.
  struct verdict {
    int failed;
    int closing;
    int waiting;
  };

  bool poll() noexcept override { return transport_->poll(); }
  /// Starts a non-blocking collective and polls until it ends, or until `give_up` says so.
  template <class Start, class GiveUp>
  bool collective(Start start, GiveUp give_up);
  template <class Start>
  void collective(Start start);
  [[nodiscard]] verdict agree(bool failed, bool closing, bool unwinding);
  void wait_while_unwinding(const std::function<bool()>& over) noexcept override;
  void finish_together();
  void drain_messages();
  /// Below MPI_THREAD_MULTIPLE, returns once the application may call MPI, unless it has other transfers
  /// open.
  void leave_mpi();
  [[nodiscard]] bool has_left_mpi() const;
  void poll_if_funneled();

  template <class Transfer>
  task post(Transfer operation, std::source_location where, std::span<const task> after = {});
  task post_plain(data& target, channel route, bool sending, std::source_location where,
                  std::span<const task> after = {});
  void post_inferred(data& target, std::optional<exchange> needed, std::source_location where);
  void bring(data& target, int reader, const label& user);
  void note_write(data& target, int writer, std::source_location where);
  /// Carries the edges that cross ranks, and returns those that the executor waits for.
  [[nodiscard]] std::vector<task> carry_edges(const submission& wanted, int executor);
  task submit_here(const submission& wanted);

  void contribute(const use& access, int contributor, std::source_location where);
  /// Sends the parts of the open reductions that overlap a handle, or of them all, on their way to the
  /// owners.
  void settle_reductions(data& target, const reduction_rule* continued = nullptr);
  void settle_reductions();
  void settle_reduction(data& target);
  [[nodiscard]] std::vector<data*> open_reductions_near(lineage& family) const;

  const std::shared_ptr<engine> runtime_;
  const thread_support threading_;
  const std::thread::id creator_ = std::this_thread::get_id();
  const int exceptions_at_start_ = std::uncaught_exceptions();
  const std::uint64_t serial_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  /// The kinds of processor that each rank has, so that all refuse a task together.
  std::vector<std::uint8_t> processors_;
  std::unique_ptr<transport> transport_;
  std::atomic<bool> closed_{false};

  /// Guards the ids and every handle's `ownership`.
  mutable std::recursive_mutex submitting_;
  std::int64_t next_id_ = 0;
  std::uint64_t writes_ = 0;
  /// The handles with an open reduction, by id.
  std::map<std::int64_t, data*> reducing_;
};

}  // namespace sidus::detail
