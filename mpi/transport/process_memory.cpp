#include "transport/process_memory.hpp"

#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <fstream>
#include <random>
#include <string>

namespace sidus::detail {
namespace {

/// The kernel takes a little under 2 GiB in one call.
constexpr std::size_t most_bytes_in_a_read = std::size_t{1} << 30;

/// One side of a call of process_vm_readv.
struct run_list {
  /// Adds the runs of a chunk from byte `first` on, and leaves room for one more. Returns how many bytes they
  /// have, which is at most `most`.
  std::size_t add(const chunk& whole, std::size_t first, std::size_t most) {
    const std::size_t start = whole.offset + first;
    if (whole.is_contiguous()) return add(whole.array + start, most);
    const std::size_t run_bytes = whole.shape->run_bytes();
    std::size_t listed = 0;
    for (std::size_t run = start / run_bytes, skipped = start % run_bytes;
         listed != most && count + 1 != runs.size(); ++run, skipped = 0) {
      listed += add(whole.array + whole.shape->run_offset(run) + skipped,
                    std::min(run_bytes - skipped, most - listed));
    }
    return listed;
  }
  std::size_t add(void* start, std::size_t bytes) {
    runs[count++] = {start, bytes};
    return bytes;
  }
  void drop_last(std::size_t bytes) {
    while (bytes != 0) {
      const std::size_t cut = std::min(bytes, runs[count - 1].iov_len);
      bytes -= cut;
      runs[count - 1].iov_len -= cut;
      if (runs[count - 1].iov_len == 0) --count;
    }
  }

  std::array<iovec, IOV_MAX> runs;
  std::size_t count = 0;
};

/// Reads the token last, and in the same call. That shows that the owner was there all along.
read_outcome read_with_token(const process_card& owner, run_list& theirs, run_list& ours, std::size_t bytes) {
  decltype(process_card::token) token{};
  theirs.add(owner.token_at, sizeof token);
  ours.add(token.data(), sizeof token);
  const ssize_t got = process_vm_readv(static_cast<pid_t>(owner.process), ours.runs.data(), ours.count,
                                       theirs.runs.data(), theirs.count, 0);
  const bool is_whole = got == static_cast<ssize_t>(bytes + sizeof token);
  if (!is_whole && bytes != 0 && (got >= 0 || errno == EFAULT)) return read_outcome::bad_memory;
  return is_whole && token == owner.token ? read_outcome::done : read_outcome::bad_process;
}

}  // namespace

std::uint64_t host_identity() {
  static const std::uint64_t identity = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    return boot.empty() ? 0 : std::hash<std::string>()(boot);
  }();
  return identity;
}

std::uint64_t process_space_identity() {
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

readable_process::readable_process() {
  std::random_device random;
  card_.process = getpid();
  card_.token_at = card_.token.data();
  for (std::uint64_t& word : card_.token) word = std::uint64_t{random()} << 32 | random();
}

readable_process::~readable_process() { explicit_bzero(card_.token.data(), sizeof card_.token); }

read_outcome read_process(const process_card& owner, const chunk& from, const chunk& to) {
  run_list theirs;
  run_list ours;
  // Nothing more is read from a stranger.
  read_outcome outcome = read_with_token(owner, theirs, ours, 0);
  for (std::size_t done = 0; done != from.bytes && outcome == read_outcome::done;) {
    theirs.count = ours.count = 0;
    const std::size_t listed = theirs.add(from, done, std::min(from.bytes - done, most_bytes_in_a_read));
    const std::size_t bytes = ours.add(to, done, listed);
    theirs.drop_last(listed - bytes);
    outcome = read_with_token(owner, theirs, ours, bytes);
    done += bytes;
  }
  return outcome;
}

}  // namespace sidus::detail
