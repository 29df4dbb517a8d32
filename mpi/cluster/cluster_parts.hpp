#pragma once

#include "cluster/copy_manager.hpp"
#include "cluster/distributed_reductions.hpp"
#include "cluster/program_check.hpp"
#include "cluster/task_validator.hpp"

namespace sidus::detail {

/// What it takes for one rank to do its share of a call on distributed data.
struct cluster_parts {
  engine& runtime;
  message_port& port;
  ownership_domain& home;
  inferred_transfers& transfers;
  copy_manager& copies;
  distributed_reductions& reductions;
  const task_validator& validator;
  program_check& check;
};

}  // namespace sidus::detail
