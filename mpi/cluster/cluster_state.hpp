#pragma once

// One rank of a cluster: all that it does without a collective. `mpi_cluster` adds those.

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <thread>
#include <vector>

#include <sidus/mpi/cluster.hpp>

#include "cluster/membership.hpp"
#include "distribution/program_log.hpp"
#include "net/mpi_lifetime.hpp"
#include "runtime/engine.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {

class cluster_state : public progress_source, public std::enable_shared_from_this<cluster_state> {
 public:
  virtual ~cluster_state() = default;
  cluster_state(const cluster_state&) = delete;
  cluster_state& operator=(const cluster_state&) = delete;

  /// Collective, as is `close`.
  virtual void wait(std::source_location where) = 0;

  // This rank's waits (cluster_state.cpp)

  void wait_for(task_ref transfer, std::source_location where);
  [[nodiscard]] bool test(task_ref transfer);
  /// Below MPI_THREAD_MULTIPLE, returns once the application may call MPI, unless it has other transfers
  /// open.
  void leave_mpi();
  [[nodiscard]] bool is_closed() const { return closed_; }
  void require_open(std::source_location where) const;
  /// Throws if this thread cannot wait for messages.
  void require_may_wait_for_messages(std::source_location where) const;
  [[nodiscard]] bool has_rank(int rank) const { return rank >= 0 && rank < size_; }
  void require_rank(int rank, std::string_view role, std::source_location where) const;

  // Messages (posting.cpp)

  task transfer_by_tag(std::span<const use> what, int peer, std::int64_t tag, transfer_callback done,
                       std::source_location where, mpi::send_options how = {});
  /// Launches a transfer that the caller has linked. `closure` is the node's.
  task carry(linked_node linked, transfer& closure) {
    transport_->submit(closure);
    const task posted = runtime_->launch(linked);
    poll_if_funneled();
    return posted;
  }

  // Tasks (task_insertion.cpp, task_checks.cpp)

  task submit(const submission& wanted);
  /// Every rank gets the values.
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, std::source_location where);
  /// Throws unless the cluster is open, and the handles are within its reach and may be used together.
  void check_distributed(std::span<const use> uses, const label& user) const;
  /// Runs a function whose tasks on a tile are seen only by the ranks for which `sees` holds. Other ranks'
  /// copies of tiles are flushed first, and its reductions must be open already.
  void with_skipping(const std::function<bool(int rank, std::size_t row, std::size_t column)>& sees,
                     const std::function<void()>& submit_tasks);

  // Handles, their copies and their moves (distributed_data.cpp)

  /// The first of `count` new ids for distributed handles.
  [[nodiscard]] std::int64_t reserve_ids(std::int64_t count);
  void give_owner(data& target, std::int64_t id, int owner, space_kind kind = space_kind::counted);
  void give_tag(data& target, std::int64_t tag, int owner, std::source_location where);
  [[nodiscard]] partition_parts partition(data* parent, std::span<const cut> cuts,
                                          std::source_location where);
  void discard(std::span<const use> targets, std::source_location where);
  /// To a rank, or to all.
  void prefetch(std::span<const use> targets, std::optional<int> to, std::source_location where);
  void wont_use(std::span<const use> targets, std::source_location where);
  void flush(std::span<const use> targets, std::source_location where);
  void flush_all(std::source_location where);
  void migrate(std::span<const use> targets, int owner, std::source_location where);
  /// Scatters into a handle that is written, or gathers from one that is read. `local` is the root's; if that
  /// has a `problem` instead, it still does its part, and a scatter fails.
  void exchange_with_root(use spread, data* local, int root, const label& user, const std::string& problem);
  /// Runs checks that only a root can make. If they throw, that is logged as a failure, whose text this
  /// returns.
  [[nodiscard]] std::string failure_of_root(const std::function<void()>& checks) const;
  /// Throws unless the handles are this cluster's own, and each has one owner.
  void check_movable(std::span<const use> uses, const label& user) const;

  // Reductions (distributed_reductions.cpp)

  void open_reduction(use total, std::source_location where);
  /// Settles the reductions that end with the handle.
  void settle_within(data& target);

  /// For the checking mode: every rank must create this, with the same properties (program_check.cpp).
  void log_creation(const label& name, std::string_view properties);
  [[nodiscard]] bool checks() const { return checks_; }
  /// For a layer that infers its own transfers: a step that this rank and `peer` must both take.
  void log_step(int peer, std::string_view identity, std::string_view text);
  /// For the same: a write, which the owner must take where any other rank that takes it does.
  void log_write(int owner, std::string_view identity, std::string_view text);

  [[nodiscard]] engine& runtime() const { return *runtime_; }
  [[nodiscard]] const transport& carrier() const { return *transport_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

 protected:
  cluster_state(std::shared_ptr<engine> runtime, thread_support threading);
  /// Comes once, before any use.
  void open(std::shared_ptr<const roster> ranks, std::unique_ptr<network> line,
            const transport_options& options);
  /// Comes last, when nothing is open. Each message that was never received is a failure, unless the program
  /// has been told that text already.
  void shut(const std::set<std::string>& reported = {});

  bool poll() noexcept override;
  [[nodiscard]] bool has_open_work() const noexcept override { return transport_->has_open_work(); }
  /// Sends the parts of all open reductions on their way to the owners.
  void settle_reductions(bool only_of_everyone = false);

  const std::shared_ptr<engine> runtime_;
  const thread_support threading_;
  const std::thread::id creator_ = std::this_thread::get_id();
  const std::uint64_t serial_;
  int rank_ = 0;
  int size_ = 1;
  /// Whether any rank is in the checking mode.
  bool checks_ = false;
  std::unique_ptr<transport> transport_;
  std::optional<stall_reporter> reporter_;
  std::atomic<bool> closed_{false};

  /// The fingerprints of the inferred sends, less those of the receives. Over all ranks they add up to 0.
  std::atomic<std::uint64_t> imbalance_{0};

  // Under `submission_lock`, as is all that follows.
  /// The application's threads that have changed that since the last wait, up to two.
  std::vector<std::thread::id> submitters_;
  program_log creation_log_;
  program_log task_log_;

 private:
  /// While it lives, copies of these handles are not evicted.
  class copies_in_use {
   public:
    explicit copies_in_use(std::span<const use> uses);
    ~copies_in_use();
    copies_in_use(const copies_in_use&) = delete;
    copies_in_use& operator=(const copies_in_use&) = delete;

   private:
    bool is_outermost_;
  };
  /// The checks that the copies which a task reads are current. They start once the task is behind them.
  class copy_checks {
   public:
    explicit copy_checks(engine& runtime) : runtime_(runtime) {}
    ~copy_checks() {
      if (!linked_.empty()) launch({});
    }
    copy_checks(const copy_checks&) = delete;
    copy_checks& operator=(const copy_checks&) = delete;

    void add(linked_node check);
    [[nodiscard]] const std::vector<task>& edges() const { return edges_; }
    void launch(const task& reader);

   private:
    engine& runtime_;
    std::vector<linked_node> linked_;
    std::vector<task> edges_;
  };
  /// When a copy becomes the owner's value, all later uses must wait for its check.
  enum class copy_use : std::uint8_t { read, takeover };

  [[nodiscard]] bool has_left_mpi() const;
  void poll_if_funneled();

  /// The same at both ends of a message.
  [[nodiscard]] std::uint64_t fingerprint(const transfer& message) const;
  void note_submitter();
  /// Gives a message about a handle its channel and its number.
  void address(transfer& details, data& about, exchange with);
  /// For `acquire`, which at the lower thread levels waits for the handle's transfers.
  void remember_transfer(membership& shared, linked_node linked) const;
  template <class Transfer>
  [[nodiscard]] linked_node link_transfer(Transfer operation, std::source_location where,
                                          std::span<const task> after = {});
  /// A message about a handle, with a peer of its home. `details` say what it carries.
  [[nodiscard]] linked_node link_inferred(data& about, exchange with, transfer details,
                                          std::source_location where);
  void post_inferred(data& about, exchange with, transfer details, std::source_location where);
  /// An empty message that is no handle's.
  task post_edge(exchange with, std::span<const task> after, std::source_location where);
  [[nodiscard]] data& make_token(const label& name);

  [[nodiscard]] bool is_home(const data& target) const { return membership_of(target).home == home_; }
  [[nodiscard]] int owner_here(const data& target) const;
  [[nodiscard]] int at_home(const data& target, int rank) const;
  /// Most tasks need none of the checks and rules below. Returns the executor of such a task, or -1.
  [[nodiscard]] int plain_executor(const submission& wanted) const;
  task submit_plain(const submission& wanted, int executor);
  task submit_with_care(const submission& wanted, int executor);
  /// A rank, or `every_rank`.
  [[nodiscard]] int executor_of(const submission& wanted) const;
  void check_task(const submission& wanted, int executor) const;
  void log_task(const submission& wanted, int executor);
  /// A call that uses a handle on its owner and on one more rank, or on every rank.
  void log_access(const label& user, const data& target, int other);
  void log_concerning(std::vector<int> concerned, std::string_view identity, std::string_view text);
  void require_members(const data& target, int reader, const label& user) const;

  /// To a rank or to every rank.
  void bring(data& target, int reader, const label& user, int priority = 0, copy_checks* checks = nullptr);
  void require_value(data& target, const label& user);
  void note_write(data& target, int writer, const label& user, int priority = 0);
  void shed(data& target);
  /// Carries the edges that cross ranks, and returns those that this rank waits for if it runs the task.
  [[nodiscard]] std::vector<task> carry_edges(const submission& wanted, int executor);
  task submit_here(const submission& wanted);

  // copies.cpp
  /// This rank's part in a read by a rank that has had the value already.
  void reuse_copy(data& target, exchange with, const label& user, int priority, copy_use purpose,
                  copy_checks* checks);
  void make_room_for_copy(data& target);
  /// For a handle that has `evidence`.
  void look_for_swap(data& written);
  /// Tries to free so many bytes, and returns whether it has found any.
  bool evict_copies(ownership_domain& home, std::size_t bytes, bool only_idle);

  /// By a rank, or by every rank.
  void contribute(const use& access, int contributor, const label& user);
  /// Settles the open reductions that overlap a handle.
  void settle_reductions(data& target, const reduction_rule* continued = nullptr);
  void settle_reduction(data& target);
  [[nodiscard]] std::vector<data*> open_reductions_near(lineage& family) const;

  std::shared_ptr<ownership_domain> home_;
  /// Until then there is no copy to evict. It may be read without the lock.
  std::atomic<bool> has_distributed_data_{false};
  std::int64_t next_id_ = 0;
  /// How often the ranks have waited for everything.
  std::uint64_t waits_ = 0;
  message_counts edges_;
  /// The handles with an open reduction, in the order of their names.
  std::map<std::pair<space_kind, std::int64_t>, data*> reducing_;
  std::thread::id skipping_{};
};

}  // namespace sidus::detail
