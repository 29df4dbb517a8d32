#pragma once

// Reads the memory of another process on this host, with Linux's process_vm_readv.
//
// The kernel allows that only where it would allow ptrace, and nothing here changes what it allows. A process
// number may also mean another process here than it does to its owner, or have passed to a new one. So the
// owner keeps a random token in its memory, and a read counts only if it finds that token too.

#include <array>
#include <cstddef>
#include <cstdint>

#include <sidus/detail/export.hpp>

#include "transport/bulk_channel.hpp"

namespace sidus::detail {

/// The running kernel, and this process's PID namespace in it. Each is 0 if it is not known.
[[nodiscard]] SIDUS_INTERNAL std::uint64_t host_identity();
[[nodiscard]] SIDUS_INTERNAL std::uint64_t process_space_identity();

/// What another process needs in order to find this one.
struct process_card {
  std::int64_t process = 0;
  void* token_at = nullptr;
  std::array<std::uint64_t, 2> token{};
};

/// Lets those who are given its card read this process, for as long as it lives.
class SIDUS_INTERNAL readable_process {
 public:
  readable_process();
  ~readable_process();
  readable_process(const readable_process&) = delete;
  readable_process& operator=(const readable_process&) = delete;

  [[nodiscard]] const process_card& card() const { return card_; }

 private:
  process_card card_;
};

enum class read_outcome : std::uint8_t {
  done,
  /// The kernel cannot reach that memory, as happens with some that drivers have mapped.
  bad_memory,
  /// It is not allowed, or the process is not there.
  bad_process,
};

/// Copies `from`, whose array is in the other process, to a chunk of the same size. Unless that is `done`,
/// the chunk may hold anything.
[[nodiscard]] SIDUS_INTERNAL read_outcome read_process(const process_card& owner, const chunk& from,
                                                       const chunk& to);

}  // namespace sidus::detail
