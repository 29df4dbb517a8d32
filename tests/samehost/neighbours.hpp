#pragma once

// Two or more ranks on one host, and what passes between them.

#include <atomic>
#include <cstddef>
#include <memory>

#include "cluster/mpi_cluster.hpp"
#include "mpi/fixture.hpp"
#include "support/blend.hpp"

namespace sidus::test {

/// The calls of process_vm_readv by Sidus. MPI may make its own.
struct process_reads {
  /// Without the tokens.
  static inline std::atomic<std::size_t> bytes{0};
  /// Those among them that a copy thread has read.
  static inline std::atomic<std::size_t> bytes_by_copy_threads{0};
  /// While this is not 0, every read fails with it.
  static inline std::atomic<int> error{0};
  /// The next so many that would move a value's bytes fail with EFAULT.
  static inline std::atomic<int> faults{0};
};

class neighbours : protected ring_position {
 protected:
  neighbours();

  void join(const detail::transport_limits& limits = {});
  /// Returns once every rank has got here. Messages do not move meanwhile.
  static void meet();
  /// Returns once the previous rank's messages so far have been read here, and the next rank has read ours.
  void flush();
  /// Both count from the fixture's start.
  [[nodiscard]] std::size_t bytes_read() const { return process_reads::bytes - read_before_; }
  [[nodiscard]] std::size_t bytes_through_mpi() const { return mpi_calls::bytes_sent - sent_before_; }

  /// More than all the records of a test.
  static constexpr std::size_t record_bytes = 100'000;
  /// Whether the system lets each rank read the previous one's memory.
  bool are_readable = false;
  std::unique_ptr<runtime> rt;
  std::unique_ptr<mpi::cluster> world;

 private:
  std::size_t read_before_ = process_reads::bytes;
  std::size_t sent_before_ = mpi_calls::bytes_sent;
};

/// What the tests' values hold.
[[nodiscard]] inline word word_at(std::size_t position, int salt) {
  return static_cast<word>(position) + static_cast<word>(salt);
}

template <class T, std::size_t Rank>
[[nodiscard]] std::size_t count_wrong(const view<T, Rank>& elements, int salt) {
  std::size_t wrong = 0;
  for (std::size_t at = 0, size = elements.size(); at != size; ++at)
    wrong += element(elements, at) != word_at(at, salt) ? 1 : 0;
  return wrong;
}

}  // namespace sidus::test
