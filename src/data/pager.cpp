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

bool names_a_page(std::span<const node_access> accesses) {
  return std::ranges::any_of(
      accesses, [](node_access access) { return !access.repeats() && data_of(access).root->paging; });
}

}  // namespace

/// Drops the lock for a scope, during which the page is this thread's.
class pager::move {
 public:
  move(pager& owner, page& entry, guard& held) : owner_(owner), entry_(entry), held_(held) {
    entry.moving = true;
    ++owner.passing_;
    held.unlock();
  }
  ~move() {
    held_.lock();
    --owner_.passing_;
    entry_.moving = false;
    owner_.changed_.notify_all();
  }
  move(const move&) = delete;
  move& operator=(const move&) = delete;

 private:
  pager& owner_;
  page& entry_;
  guard& held_;
};

void pager::hold(std::span<const node_access> accesses, holder who) try {
  if (!names_a_page(accesses)) return;
  guard held(lock_);
  make_room(accesses, who, held);

  std::vector<std::pair<data*, bool>> absent;
  for_each_paged(accesses, [&](node_access access, data& root, page& entry) {
    ++entry.holds;
    unlist(entry);
    if (entry.moving || root.host.address != nullptr) return;
    entry.moving = true;
    memory_.charge(root);
    absent.emplace_back(&root, entry.is_saved() && (access.reads() || entry.partitioned));
  });
  if (who != holder::lasting) ++passing_;

  std::string problem;
  for (const auto& [root, loads] : absent) {
    if (problem.empty()) problem = bring_in(*root, loads, held);
    if (problem.empty()) continue;
    const move freeing(*this, *root->paging, held);
    memory_.free(*root);
  }
  if (!problem.empty()) {
    release(accesses, who);
    throw error(problem);
  }
  for_each_paged(accesses, [&](node_access access, data& root, page& entry) {
    if (access.writes()) {
      entry.filled = false;
      drop_saved(root, held);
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
      const auto victim = std::ranges::find_if(
          idle_, [&](data* root) { return root->paging->request != request && !root->paging->moving; });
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
  const bool worth_keeping = entry.partitioned || (status & data::on_host) != 0 ||
                             (entry.filled && (status & data::writing_back) != 0);
  if (!worth_keeping) drop_saved(root, held);
  if (worth_keeping && !entry.is_saved() && !save(root, held)) {
    list_if_idle(root);
    return false;
  }
  ++usage_.evictions;
  const move freeing(*this, entry, held);
  if (recorder* trace = memory_.trace()) trace->evicted(memory_id::host, &root, true);
  memory_.free(root);
  return true;
}

bool pager::save(data& root, guard& held) {
  const bool copies_itself = root.interface->swaps_to(root) != swap_target::none;
  std::string problem = copies_itself ? swap_out(root, held) : write_slot(root, held);
  if (!problem.empty() && copies_itself && !root.swaps_to_home && root.interface->can_pack(root))
    problem = write_slot(root, held);
  if (problem.empty()) {
    usage_.bytes_in += root.paging->slot_bytes;
    usage_.peak = std::max(usage_.peak, usage_.used);
    return true;
  }
  if (!std::exchange(has_complained_, true)) {
    (void)failures_.add(
        located_on_rank(fmt::format("cannot move the {} bytes of \"{}\" to the disk at \"{}\": {}; no value "
                                    "is lost, but host memory is over its budget",
                                    root.bytes(), root.name, directory_, problem)));
  }
  return false;
}

std::string pager::swap_out(data& root, guard& held) {
  page& entry = *root.paging;
  std::string problem = take_space(entry, root.swaps_to_home ? 0 : root.bytes());
  if (!problem.empty()) return problem;
  try {
    const move copying(*this, entry, held);
    const recorder::copying traced(root.swaps_to_home ? nullptr : memory_.trace(), memory_id::host,
                                   disk_memory, root.bytes(), root.name);
    if (!root.interface->swap_out(root)) problem = "its layout could allocate no buffer there";
  } catch (...) {
    problem = text_of(std::current_exception());
  }
  entry.swapped_out = problem.empty();
  if (!entry.swapped_out) return_space(entry);
  return problem;
}

std::string pager::write_slot(data& root, guard& held) {
  std::unique_ptr<packed_image> image;
  std::string problem = write_image(root, image, held);
  const move freeing(*this, *root.paging, held);
  image.reset();
  return problem;
}

std::string pager::write_image(data& root, std::unique_ptr<packed_image>& image, guard& held) {
  page& entry = *root.paging;
  try {
    std::span<const std::byte> packed;
    {
      const move packing(*this, entry, held);
      image = root.interface->image_of(root);
      packed = image->pack();
    }
    const std::size_t bytes = packed.size();
    if (std::string problem = take_space(entry, bytes); !problem.empty()) return problem;
    const auto spare = free_slots_.extract(in_blocks(bytes));
    const std::uint64_t slot =
        spare ? spare.mapped() : std::exchange(end_of_slots_, end_of_slots_ + in_blocks(bytes));
    entry.slot = slot;
    const move writing(*this, entry, held);
    const recorder::copying traced(memory_.trace(), memory_id::host, disk_memory, bytes, root.name);
    disk_->write(slot, packed);
  } catch (...) {
    drop_saved(root, held);
    return text_of(std::current_exception());
  }
  return {};
}

std::string pager::bring_in(data& root, bool loads, guard& held) {
  const page before = *root.paging;
  try {
    const move loading(*this, *root.paging, held);
    const recorder::copying traced(loads && !root.swaps_to_home ? memory_.trace() : nullptr, disk_memory,
                                   memory_id::host, before.slot_bytes, root.name);
    if (!memory_.allocate(root)) return memory_.no_room(root);
    if (!loads) return {};
    if (!before.slot) {
      root.interface->swap_in(root);
    } else {
      const std::unique_ptr<packed_image> image = root.interface->image_of(root);
      disk_->read(*before.slot, image->make_room(before.slot_bytes));
      image->unpack();
    }
  } catch (...) {
    return fmt::format("cannot read \"{}\" back from the disk at \"{}\": {}", root.name, directory_,
                       text_of(std::current_exception()));
  }
  usage_.bytes_out += before.slot_bytes;
  return {};
}

void pager::let_go(std::span<const node_access> accesses, holder who) try {
  if (!names_a_page(accesses)) return;
  const std::lock_guard held(lock_);
  release(accesses, who);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void pager::change_holder(std::span<const node_access> accesses, holder from, holder to) {
  if (!names_a_page(accesses)) return;
  const std::lock_guard held(lock_);
  if (to != holder::lasting) ++passing_;
  if (from != holder::lasting) --passing_;
  changed_.notify_all();
}

void pager::release(std::span<const node_access> accesses, holder who) {
  for_each_paged(accesses, [&](node_access /*access*/, data& root, page& entry) {
    --entry.holds;
    list_if_idle(root);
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

void pager::enlist(data& root) {
  const std::lock_guard held(lock_);
  list_if_idle(root);
}

void pager::outdate(data& root) {
  guard held(lock_);
  // A copy to a home on a device must not land on what a kernel is about to write there.
  if (root.swaps_to_home) changed_.wait(held, [&] { return !root.paging->moving; });
  if (!root.paging->moving && !root.paging->partitioned) drop_saved(root, held);
}

void pager::demote(data& root) {
  const std::lock_guard held(lock_);
  if (const auto position = root.paging->idle_at) idle_.splice(idle_.begin(), idle_, *position);
}

void pager::keep_in_memory(data& root, bool stays) {
  guard held(lock_);
  changed_.wait(held, [&] { return !root.paging->moving; });
  root.paging->stays = stays;
  stays ? unlist(*root.paging) : list_if_idle(root);
}

void pager::flush(data& root) {
  guard held(lock_);
  changed_.wait(held, [&] { return !root.paging->moving; });
  if (!root.paging->is_saved() && root.host.address != nullptr) save(root, held);
}

void pager::shed(std::size_t bytes) {
  guard held(lock_);
  while (!memory_.is_within_aim(bytes)) {
    const auto victim = std::ranges::find_if(idle_, [](data* root) { return !root->paging->moving; });
    if (victim == idle_.end() || !evict(**victim, held)) return;
  }
}

bool pager::evict_now(data& root) {
  guard held(lock_);
  if (root.paging->moving) return false;
  return root.paging->idle_at ? evict(root, held) : root.host.address == nullptr;
}

void pager::forget(data& root) {
  guard held(lock_);
  page& entry = *root.paging;
  changed_.wait(held, [&] { return !entry.moving; });
  unlist(entry);
  drop_saved(root, held);
  const move freeing(*this, entry, held);
  memory_.free(root);
}

void pager::list_if_idle(data& root) {
  page& entry = *root.paging;
  if (entry.holds == 0 && !entry.stays && !entry.idle_at && root.host.address != nullptr)
    entry.idle_at = idle_.insert(idle_.end(), &root);
}

void pager::unlist(page& entry) {
  if (const auto position = std::exchange(entry.idle_at, std::nullopt)) idle_.erase(*position);
}

std::string pager::take_space(page& entry, std::size_t bytes) {
  if (bytes > space_ - usage_.used)
    return fmt::format("{} of the {} bytes that disk_space allows are in use", usage_.used, space_);
  entry.slot_bytes = bytes;
  usage_.used += bytes;
  if (recorder* trace = memory_.trace()) trace->charged(disk_memory, bytes);
  return {};
}

void pager::return_space(page& entry) {
  usage_.used -= entry.slot_bytes;
  if (recorder* trace = memory_.trace()) trace->charged(disk_memory, -entry.slot_bytes);
  entry.slot_bytes = 0;
}

void pager::drop_saved(data& root, guard& held) try {
  page& entry = *root.paging;
  if (!entry.is_saved()) return;
  const std::optional<std::uint64_t> slot = std::exchange(entry.slot, std::nullopt);
  const std::size_t room = in_blocks(entry.slot_bytes);
  entry.swapped_out = false;
  return_space(entry);
  {
    const move forgetting(*this, entry, held);
    slot ? disk_->forget(*slot, room) : root.interface->forget_swapped(root);
  }
  if (slot) free_slots_.emplace(room, *slot);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool pager::is_saved(const data& root) {
  const std::lock_guard held(lock_);
  return root.paging->is_saved();
}

memory_usage pager::usage() {
  const std::lock_guard held(lock_);
  memory_usage now = usage_;
  now.name = "disk";
  now.budget = space_;
  return now;
}

}  // namespace sidus::detail
