#pragma once

#include <string_view>
#include <vector>

#include "cluster/membership.hpp"
#include "cluster/message_port.hpp"
#include "distribution/program_log.hpp"

namespace sidus::detail {

/// For the checking mode: logs this rank's program, for `mpi_cluster` to compare with the others'.
/// program_log.hpp says why that is enough.
class SIDUS_INTERNAL program_check {
 public:
  program_check(const message_port& port, const ownership_domain& home) : port_(port), home_(home) {}

  /// Comes before any use, if any rank is in the checking mode.
  void turn_on() { is_on_ = true; }
  [[nodiscard]] bool is_on() const { return is_on_; }

  /// Every rank must create this, with the same properties.
  void log_creation(const label& name, std::string_view properties);
  /// For a layer that infers its own transfers: a write, which the owner must take where any other rank that
  /// takes it does.
  void log_write(int owner, std::string_view identity, std::string_view text);

  // The caller holds `submission_lock` for the rest.

  void log_task(const submission& wanted, int executor);
  /// A call that uses a handle on its owner and on one more rank, or on every rank.
  void log_access(const label& user, const data& target, int other);
  [[nodiscard]] program_log& creations() { return creation_log_; }
  [[nodiscard]] program_log& tasks() { return task_log_; }

 private:
  void log_concerning(std::vector<int> concerned, std::string_view identity, std::string_view text);

  const message_port& port_;
  const ownership_domain& home_;
  bool is_on_ = false;
  program_log creation_log_;
  program_log task_log_;
};

}  // namespace sidus::detail
