#pragma once

#include <cstdint>
#include <span>

#include "cluster/membership.hpp"
#include "cluster/message_port.hpp"

namespace sidus::detail {

/// Refuses the mistakes that every rank can see, so that all ranks throw together. It changes nothing.
class SIDUS_INTERNAL task_validator {
 public:
  task_validator(message_port& port, ownership_domain& home)
      : runtime_(port.runtime()), port_(port), home_(home) {}

  /// Throws unless the cluster is open, and the handles are within its reach and may be used together.
  void check_distributed(std::span<const use> uses, const label& user) const;
  /// Throws unless the handles are this cluster's own, and each has one owner.
  void check_movable(std::span<const use> uses, const label& user) const;
  /// Throws unless the reader, which may be `every_rank`, is in the cluster that distributed the handle.
  void require_members(const data& target, int reader, const label& user) const;
  /// Throws unless the task can run on `executor`. With `is_pruned`, some ranks skip it.
  void check_task(const submission& wanted, int executor, bool is_pruned) const;

 private:
  engine& runtime_;
  message_port& port_;
  ownership_domain& home_;
};

}  // namespace sidus::detail
