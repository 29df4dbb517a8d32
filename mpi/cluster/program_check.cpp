#include "cluster/program_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/diagnostics.hpp"

namespace sidus::detail {

void program_check::log_task(const submission& wanted, int executor) {
  std::vector<int> concerned{executor};
  std::string identity = fmt::format("{} {}", wanted.name.text, executor);
  std::string uses;
  for (const use& each : wanted.uses) {
    if (each.how == mode::scratch) continue;
    const membership& shared = membership_of(*each.target);
    const int owner = home_.owner_of(*each.target);
    // The owner of a total that `open_reduction` has opened may skip the contributions of others.
    const bool is_open =
        each.how == mode::reduce && shared.reducing.get() == each.details && shared.parts.everyone != 0;
    if (owner != mpi::every_rank && !is_open) concerned.push_back(owner);
    identity += fmt::format(" {},{},{},{}", static_cast<int>(each.how),
                            shared.home->ranks->space(shared.kind), shared.id, owner);
    uses += fmt::format(", {} \"{}\"", verb_of(node_access(nullptr, each.how)), each.target->name);
  }
  if (executor == mpi::every_rank) {
    concerned.resize(static_cast<std::size_t>(port_.size()));
    std::iota(concerned.begin(), concerned.end(), 0);
  }
  log_concerning(
      std::move(concerned), identity,
      fmt::format("task \"{}\"{}, which runs on {}{}", wanted.name.text, describe_site(wanted.name.where),
                  executor == mpi::every_rank ? "every rank" : fmt::format("rank {}", executor), uses));
}

void program_check::log_access(const label& user, const data& target, int other) {
  const membership& shared = membership_of(target);
  if (shared.is_replicated()) return;
  const int owner = home_.owner_of(target);
  std::vector<int> concerned{owner, other == mpi::every_rank ? port_.rank() : other};
  if (other == mpi::every_rank && owner == port_.rank()) {
    concerned.resize(static_cast<std::size_t>(port_.size()));
    std::iota(concerned.begin(), concerned.end(), 0);
  }
  log_concerning(std::move(concerned),
                 fmt::format("{} {} {},{},{}", user.text, other, shared.home->ranks->space(shared.kind),
                             shared.id, owner),
                 fmt::format("{} of \"{}\"{}", user.text, target.name, describe_site(user.where)));
}

void program_check::log_concerning(std::vector<int> concerned, std::string_view identity,
                                   std::string_view text) {
  std::ranges::sort(concerned);
  concerned.erase(std::unique(concerned.begin(), concerned.end()), concerned.end());
  if (std::erase(concerned, port_.rank()) != 0) {
    task_log_.add(concerned, identity, text);
  } else {
    task_log_.add_optional(concerned, identity, text);
  }
}

void program_check::log_write(int owner, std::string_view identity, std::string_view text) {
  const std::lock_guard held(submission_lock());
  log_concerning({owner}, identity, text);
}

void program_check::log_creation(const label& name, std::string_view properties) {
  // Every rank must agree with rank 0.
  std::vector<int> peers(port_.rank() == 0 ? static_cast<std::size_t>(port_.size()) - 1 : 1);
  std::iota(peers.begin(), peers.end(), port_.rank() == 0 ? 1 : 0);
  const std::lock_guard held(submission_lock());
  creation_log_.add(peers, properties,
                    fmt::format("\"{}\"{}, {}", name.text, describe_site(name.where), properties));
}

}  // namespace sidus::detail
