#include "cluster/task_validator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// Throws if the uses write or reduce a handle in one way, and reach it in another.
void check_together(std::span<const use> uses, const label& user) {
  struct claim {
    const void* on;
    std::uint64_t view;
    const use* by;
  };
  std::vector<claim> claims;
  for (const use& access : uses) {
    if (access.how == mode::scratch) continue;
    if (const auto& family = membership_of(*access.target).rules.family) {
      family->for_each_level([&](const lineage& level, std::uint64_t view) {
        claims.push_back({&level, view, &access});
      });
    } else {
      claims.push_back({access.target, 0, &access});
    }
  }
  std::ranges::sort(claims, {}, [](const claim& each) {
    return std::tuple(each.on, each.by->how != mode::reduce, each.by->how == mode::read);
  });
  for (const claim* first = nullptr; const claim& next : claims) {
    if (first == nullptr || first->on != next.on) first = &next;
    if (first->by->how != mode::read && first->view != next.view) {
      misuse(user.where,
             fmt::format("\"{}\" writes \"{}\" and also uses \"{}\", which is another view of the same data",
                         user.text, first->by->target->name, next.by->target->name));
    }
    if (next.view == 0 && first->view == 0 && first->by->details != next.by->details) {
      misuse(user.where, fmt::format("task \"{}\" reduces \"{}\", and may not also use it in another way",
                                     user.text, next.by->target->name));
    }
  }
}

}  // namespace

void task_validator::check_distributed(std::span<const use> uses, const label& user) const {
  port_.require_open(user.where);
  const auto refuse = [&](const use& access, std::string_view reason) {
    misuse(user.where, fmt::format("\"{}\" was given \"{}\", {}", user.text, access.target->name, reason));
  };
  const std::lock_guard held(submission_lock());
  bool may_clash = false;
  for (const use& access : uses) {
    if (access.how == mode::scratch) continue;
    runtime_.factory().check(access.target, user);
    const membership& shared = membership_of(*access.target);
    const auto& family = shared.rules.family;
    if (family && family->is_orphan()) refuse(access, "a child of a handle that has ended");
    if (!home_.is_home_of(*access.target)) {
      if (home_.owner_of(*access.target) == -1)
        refuse(access, "a handle of another cluster, whose owner is not in this one");
      if (access.how == mode::reduce || shared.reducing ||
          (family && family->overlapping(lineage::mark::reduction) != 0)) {
        refuse(access, "a handle of another cluster, which alone can reduce it or end its reduction");
      }
    }
    if (access.how == mode::reduce) {
      check_reducible(*access.target, user.where);
      if (shared.is_replicated())
        refuse(access, "which is replicated and so cannot be reduced; reduce a handle that has an owner");
    }
    may_clash = may_clash || access.how == mode::reduce || (family && writes(access));
  }
  if (may_clash && uses.size() > 1) check_together(uses, user);
}

void task_validator::check_movable(std::span<const use> uses, const label& user) const {
  for (const use& each : uses) {
    check_distributed({&each, 1}, user);
    if (home_.is_home_of(*each.target) && !membership_of(*each.target).is_replicated()) continue;
    misuse(user.where,
           fmt::format("\"{}\" was given \"{}\", which is replicated or belongs to another cluster",
                       user.text, each.target->name));
  }
}

void task_validator::require_members(const data& target, int reader, const label& user) const {
  if (home_.is_home_of(target)) return;
  const bool all = reader == mpi::every_rank;
  for (int rank = all ? 0 : reader; rank != (all ? port_.size() : reader + 1); ++rank) {
    if (home_.rank_at_home_of(target, rank) >= 0) continue;
    misuse(user.where,
           fmt::format("\"{}\" needs \"{}\" on rank {}, which is not in the cluster that distributed it",
                       user.text, target.name, rank));
  }
}

void task_validator::check_task(const submission& wanted, int executor, bool is_pruned) const {
  const auto& [name, where] = wanted.name;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const std::uint32_t cluster = door::origin(earlier).cluster;
    if (cluster != 0 && cluster != port_.serial())
      misuse(where, fmt::format("\"{}\" is to run after a task of another cluster", name));
  }
  for (const use& access : wanted.uses) {
    if (access.how == mode::scratch) continue;
    const membership& shared = membership_of(*access.target);
    require_members(*access.target, executor, wanted.name);
    if (executor == mpi::every_rank && writes(access) && !shared.is_replicated()) {
      misuse(where,
             fmt::format("task \"{}\" runs on every rank, so it cannot write \"{}\", which has one owner",
                         name, access.target->name));
    }
    if (access.how == mode::reduce && is_pruned &&
        (shared.reducing.get() != access.details || shared.parts.everyone == 0)) {
      misuse(where, fmt::format("task \"{}\" reduces \"{}\" in for_each_tile; call open_reduction first",
                                name, access.target->name));
    }
  }
  const std::uint8_t bodies = bodies_of(*wanted.type);
  const bool all = executor == mpi::every_rank;
  for (int rank = all ? 0 : executor;
       !wanted.type->is_internal() && rank != (all ? port_.size() : executor + 1); ++rank) {
    if ((bodies & home_.ranks->members[static_cast<std::size_t>(rank)].processors) != 0) continue;
    if ((bodies & runtime_.workers().kinds()) == 0) runtime_.workers().refuse(wanted);
    throw no_worker_error(located(
        where, fmt::format("task \"{}\" belongs on rank {}, where no worker can run it", name, rank)));
  }
}

}  // namespace sidus::detail
