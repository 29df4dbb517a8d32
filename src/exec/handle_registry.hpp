#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <sidus/partition.hpp>

#include "exec/write_backs.hpp"

namespace sidus::detail {

/// The program's handles, from their creation to their release. Thread-safe.
class SIDUS_INTERNAL handle_registry {
 public:
  struct collaborators {
    std::enable_shared_from_this<engine>& owner;
    const graph_parts& parts;
    graph_planner& plans;
    program_waits& waits;
    write_backs& updates;
    stall_watch& stalls;
    progress& polled;
    /// Null unless the checking mode is on.
    checker* checks;
  };
  explicit handle_registry(const collaborators& with) : with_(with) {}

  [[nodiscard]] data_pointer create(const registration& wanted);
  /// The same for a handle that the caller has described.
  [[nodiscard]] data_pointer enlist(std::unique_ptr<data> fresh);
  /// Unless the children alias the parent, they are handles of their own.
  [[nodiscard]] partition_parts partition(data& parent, std::span<const cut> cuts, bool aliases,
                                          std::source_location where);
  /// Pieces of a running body's data, which only its subtasks may name.
  [[nodiscard]] partition_parts partition_for_body(data& whole, std::span<const cut> cuts,
                                                   std::source_location where);
  [[nodiscard]] std::vector<data*> live();

  /// Blocks until the handle's tasks have ended, and throws if its value has failed.
  void wait_for(data& target, bool writes_back, std::source_location where);

  /// Ends a handle as its destructor does. Over borrowed memory, that waits.
  void release(data& target) noexcept;
  /// These two do not wait. Only the first gives the program a way to hear of a failed value.
  task release_later(data& target);
  void release_unobserved(data& target);

  /// Frees the buffers of every live handle, once the runtime has no task left. The handles can then only be
  /// destroyed.
  void detach_all();
  [[nodiscard]] bool has_detached() const { return has_detached_.load(); }

 private:
  /// Links all that must come before the handle's release.
  void wind_up(data& target);
  /// Follows `wind_up`.
  task unlist_and_release(data& target, handle_factory::ending how);

  const collaborators with_;
  std::atomic<bool> has_detached_{false};
  std::mutex lock_;
  data* first_ = nullptr;
};

}  // namespace sidus::detail
