#include "data/pager.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t disk_block = 4096;

std::size_t in_blocks(std::size_t bytes) { return (bytes + disk_block - 1) / disk_block * disk_block; }

/// Calls `visit(access, root, page)` for each access to a paged handle.
template <class Visit>
void for_each_paged(std::span<const node_access> accesses, Visit visit) {
  for (const node_access access : accesses) {
    data& root = *data_of(access).root;
    if (root.paging && !access.repeats()) visit(access, root, *root.paging);
  }
}

}  // namespace

void pager::hold(std::span<const node_access> accesses, holder who) try {
  guard held(lock_);
  make_room(accesses, who, held);

  std::vector<std::pair<data*, bool>> absent;
  for_each_paged(accesses, [&](node_access access, data& root, page& entry) {
    ++entry.holds;
    unlist(entry);
    if (entry.moving || root.host.address != nullptr) return;
    entry.moving = true;
    memory_.charge(root);
    absent.emplace_back(&root, entry.slot && (access.reads() || entry.partitioned));
  });
  if (who != holder::lasting) ++passing_;

  std::string problem;
  for (const auto& [root, loads] : absent) {
    if (problem.empty()) problem = bring_in(*root, loads, held);
    if (!problem.empty()) memory_.free(*root);
    root->paging->moving = false;
  }
  if (!absent.empty()) changed_.notify_all();
  if (!problem.empty()) {
    release(accesses, who);
    throw error(problem);
  }
  for_each_paged(accesses, [&](node_access access, data& root, page& entry) {
    if (access.writes()) {
      free_slot(entry);
      entry.filled = false;
    }
    // Another reader may be using the address, but then it is the same.
    data& target = data_of(access);
    if (target.host.address != root.host_bytes() + target.offset)
      target.host.address = root.host_bytes() + target.offset;
  });
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void pager::make_room(std::span<const node_access> accesses, holder who, guard& held) {
  for (bool disk_works = true;;) {
    const std::uint64_t request = ++requests_;
    std::size_t needed = 0;
    std::size_t missing = 0;
    bool moving = false;
    for_each_paged(accesses, [&](node_access /*access*/, data& root, page& entry) {
      if (std::exchange(entry.request, request) == request) return;
      moving = moving || entry.moving;
      needed += root.bytes();
      if (!entry.moving && root.host.address == nullptr) missing += root.bytes();
    });
    if (who == holder::task && needed > memory_.budget().most) {
      throw error(fmt::format("it needs {} bytes of host memory at once, but the budget is {}", needed,
                              memory_.budget().most));
    }
    if (!moving) {
      if (!disk_works || memory_.is_within_aim(missing)) return;
      const auto victim =
          std::ranges::find_if(idle_, [&](data* root) { return root->paging->request != request; });
      if (victim != idle_.end()) {
        disk_works = evict(**victim, held);
        continue;
      }
      if (who != holder::task || missing == 0 || passing_ == 0) return;
    }
    changed_.wait(held);
  }
}

bool pager::evict(data& root, guard& held) {
  page& entry = *root.paging;
  unlist(entry);
  // Without a hold, a buffer can only lose its worth. A write-back lets go just before it lands.
  const std::uint32_t status = root.status.load();
  const bool worth_keeping =
      entry.partitioned || (status & data::on_host) != 0 || (entry.filled && (status & data::homebound) != 0);
  if (!worth_keeping) free_slot(entry);
  if (worth_keeping && !entry.slot && !save(root, held)) {
    entry.idle_at = idle_.insert(idle_.end(), &root);
    return false;
  }
  if (recorder* trace = memory_.trace()) trace->evicted(memory_id::host, &root, true);
  memory_.free(root);
  ++usage_.evictions;
  return true;
}

bool pager::save(data& root, guard& held) {
  page& entry = *root.paging;
  std::vector<std::byte> packed = root.foreign ? root.outside->pack() : std::vector<std::byte>();
  const std::size_t bytes = root.foreign ? packed.size() : root.bytes();
  std::string problem;
  if (bytes > space_ - usage_.used) {
    problem = fmt::format("{} of the {} bytes that disk_space allows are in use", usage_.used, space_);
  } else {
    const auto spare = free_slots_.extract(in_blocks(bytes));
    const std::uint64_t slot =
        spare ? spare.mapped() : std::exchange(end_of_slots_, end_of_slots_ + in_blocks(bytes));
    entry.slot = slot;
    entry.slot_bytes = bytes;
    usage_.used += bytes;
    if (recorder* trace = memory_.trace()) trace->charged(disk_memory, bytes);
    entry.moving = true;
    ++passing_;
    held.unlock();
    try {
      const recorder::copying traced(memory_.trace(), memory_id::host, disk_memory, bytes, root.name);
      if (root.object != nullptr) {
        packed.resize(bytes);
        pack_object(root, packed);
      }
      disk_->write(slot, {root.object != nullptr || root.foreign ? packed.data() : root.host_bytes(), bytes});
    } catch (...) {
      problem = text_of(std::current_exception());
    }
    held.lock();
    --passing_;
    entry.moving = false;
    changed_.notify_all();
  }
  if (problem.empty()) {
    usage_.bytes_in += bytes;
    usage_.peak = std::max(usage_.peak, usage_.used);
    return true;
  }
  free_slot(entry);
  if (!std::exchange(has_complained_, true)) {
    (void)failures_.add(
        located_on_rank(fmt::format("cannot move the {} bytes of \"{}\" to the disk at \"{}\": {}; no value "
                                    "is lost, but host memory is over its budget",
                                    bytes, root.name, directory_, problem)));
  }
  return false;
}

std::string pager::bring_in(data& root, bool loads, guard& held) {
  const std::uint64_t slot = root.paging->slot.value_or(0);
  const std::size_t bytes = root.paging->slot_bytes;
  std::string problem;
  held.unlock();
  try {
    const recorder::copying traced(loads ? memory_.trace() : nullptr, disk_memory, memory_id::host, bytes,
                                   root.name);
    if (!memory_.allocate(root)) {
      problem = memory_.no_room(root);
    } else if (loads && root.object == nullptr && !root.foreign) {
      disk_->read(slot, {root.host_bytes(), bytes});
    } else if (loads) {
      std::vector<std::byte> packed(bytes);
      disk_->read(slot, packed);
      root.foreign ? root.outside->unpack(packed) : root.object->unpack(packed, root.host.address);
    }
  } catch (...) {
    problem = fmt::format("cannot read \"{}\" back from the disk at \"{}\": {}", root.name, directory_,
                          text_of(std::current_exception()));
  }
  held.lock();
  if (loads && problem.empty()) usage_.bytes_out += bytes;
  return problem;
}

void pager::let_go(std::span<const node_access> accesses, holder who) try {
  const std::lock_guard held(lock_);
  release(accesses, who);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void pager::release(std::span<const node_access> accesses, holder who) {
  for_each_paged(accesses, [&](node_access /*access*/, data& root, page& entry) {
    if (--entry.holds == 0 && root.host.address != nullptr) entry.idle_at = idle_.insert(idle_.end(), &root);
  });
  if (who != holder::lasting) --passing_;
  changed_.notify_all();
}

void pager::note_partitioned(data& root) {
  const std::lock_guard held(lock_);
  root.paging->partitioned = true;
}

void pager::note_filled(data& root) {
  const std::lock_guard held(lock_);
  root.paging->filled = true;
}

void pager::outdate(data& root) {
  const std::lock_guard held(lock_);
  if (!root.paging->moving && !root.paging->partitioned) free_slot(*root.paging);
}

void pager::demote(data& root) {
  const std::lock_guard held(lock_);
  if (const auto position = root.paging->idle_at) idle_.splice(idle_.begin(), idle_, *position);
}

void pager::forget(data& root) {
  guard held(lock_);
  page& entry = *root.paging;
  changed_.wait(held, [&] { return !entry.moving; });
  unlist(entry);
  free_slot(entry);
  memory_.free(root);
  changed_.notify_all();
}

void pager::unlist(page& entry) {
  if (const auto position = std::exchange(entry.idle_at, std::nullopt)) idle_.erase(*position);
}

void pager::free_slot(page& entry) try {
  const std::optional<std::uint64_t> slot = std::exchange(entry.slot, std::nullopt);
  if (!slot) return;
  disk_->forget(*slot, in_blocks(entry.slot_bytes));
  free_slots_.emplace(in_blocks(entry.slot_bytes), *slot);
  usage_.used -= entry.slot_bytes;
  if (recorder* trace = memory_.trace()) trace->charged(disk_memory, -entry.slot_bytes);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool pager::is_resident(const data& root) {
  const std::lock_guard held(lock_);
  return !root.paging->moving && root.host.address != nullptr;
}

memory_usage pager::usage() {
  const std::lock_guard held(lock_);
  memory_usage now = usage_;
  now.name = "disk";
  now.budget = space_;
  return now;
}

}  // namespace sidus::detail
