#include "cluster/mailbox_segment.hpp"

#include <sys/shm.h>
#include <sys/stat.h>

#include <random>

#include "transport/process_memory.hpp"

namespace sidus::detail {

mailbox_segment::mailbox_segment(int id) {
  void* const start = shmat(id, nullptr, 0);
  if (reinterpret_cast<std::intptr_t>(start) != -1) start_.reset(static_cast<header*>(start));
}

void mailbox_segment::detach::operator()(header* start) const { shmdt(start); }

mailbox_segment mailbox_segment::create(std::size_t count) {
  card about{.host = host_identity(), .count = count};
  std::random_device random;
  for (std::uint64_t& word : about.token) word = std::uint64_t{random()} << 32 | random();
  const int id = about.host != 0 ? shmget(IPC_PRIVATE, bytes_for(count), S_IRUSR | S_IWUSR) : -1;
  if (id < 0) return {};
  about.id = id;
  mailbox_segment made(id);
  // Linux lets others attach it until nobody has it any more.
  shmctl(id, IPC_RMID, nullptr);
  if (!made.empty()) made.start_->about = about;
  return made;
}

mailbox_segment mailbox_segment::attach(const card& offered) {
  const auto id = static_cast<int>(offered.id);
  shmid_ds state{};
  if (offered.host == 0 || offered.host != host_identity() || shmctl(id, IPC_STAT, &state) != 0 ||
      state.shm_segsz != bytes_for(offered.count))
    return {};
  mailbox_segment found(id);
  if (found.describe().token != offered.token) return {};
  return found;
}

mailbox_segment::card mailbox_segment::describe() const { return empty() ? card{} : start_->about; }

}  // namespace sidus::detail
