#include "neighbours.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" [[gnu::visibility("default")]] ssize_t process_vm_readv(pid_t process, const iovec* local,
                                                                   unsigned long local_count,
                                                                   const iovec* remote,
                                                                   unsigned long remote_count,
                                                                   unsigned long flags) noexcept {
  using sidus::test::process_reads;
  constexpr std::size_t token_bytes = sizeof(sidus::detail::process_card::token);
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  const bool is_ours = local[local_count - 1].iov_len == token_bytes;
  const bool has_value = is_ours && local_count > 1;
  if (is_ours && process_reads::error != 0) return errno = process_reads::error, -1;
  if (has_value && process_reads::faults-- > 0) return errno = EFAULT, -1;
  const ssize_t got = syscall(SYS_process_vm_readv, process, local, local_count, remote, remote_count, flags);
  const std::size_t bytes = has_value && got > 0 ? static_cast<std::size_t>(got) - token_bytes : 0;
  process_reads::bytes += bytes;
  if (std::string_view(name.data()) == "sidus-copy") process_reads::bytes_by_copy_threads += bytes;
  return got;
}

namespace sidus::test {

neighbours::neighbours() {
  process_reads::error = process_reads::faults = 0;
  process_reads::bytes_by_copy_threads = 0;
  struct sign {
    pid_t process;
    void* address;
    unsigned secret;
  };
  sign mine{getpid(), &mine.secret, std::random_device()()};
  sign theirs{};
  MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, next, 0, &theirs, sizeof theirs, MPI_BYTE, previous, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  unsigned found = ~theirs.secret;
  const iovec here{&found, sizeof found}, there{theirs.address, sizeof found};
  are_readable = process_vm_readv(theirs.process, &here, 1, &there, 1, 0) > 0 && found == theirs.secret;
  MPI_Allreduce(MPI_IN_PLACE, &are_readable, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
}

void neighbours::join(const detail::transport_limits& limits) {
  // NOLINTNEXTLINE(modernize-make-unique): a cluster cannot be moved.
  world.reset(new mpi::cluster(detail::door::make<mpi::cluster>(
      std::shared_ptr<detail::cluster_state>(std::make_shared<detail::mpi_cluster>(
          detail::door::inside(*rt)->shared_from_this(), MPI_COMM_WORLD, limits)))));
}

void neighbours::meet() {
  const mpi::scoped_pause alone;
  MPI_Barrier(MPI_COMM_WORLD);
}

void neighbours::flush() {
  int value = 0;
  const auto token = rt->value("token", value);
  for (const auto& [to, from] : {std::pair(next, previous), std::pair(previous, next)}) {
    world->send(token, to, -1);
    world->receive(token, from, -1);
  }
}

}  // namespace sidus::test
