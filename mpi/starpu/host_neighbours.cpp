#include "host_neighbours.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "machine/launcher.hpp"
#include "net/mpi_lifetime.hpp"
#include "runtime/host_sharing.hpp"

namespace sidus::detail::capi {
namespace {

/// A rank's parent is the launcher, or a script that the launcher has started.
constexpr int most_generations = 2;

/// The rest of the first entry with that start in one of the process's files in /proc, or nothing.
std::string process_entry(pid_t process, const char* file, char separator, std::string_view start) {
  std::ifstream entries(fmt::format("/proc/{}/{}", process, file));
  for (std::string each; std::getline(entries, each, separator);) {
    if (each.starts_with(start)) return each.substr(start.size());
  }
  return {};
}

/// It is 0 if there is none.
pid_t ancestor_of(pid_t process, int generations) {
  while (generations-- != 0) {
    const std::string parent = process_entry(process, "status", '\n', "PPid:");
    process = static_cast<pid_t>(std::strtol(parent.c_str(), nullptr, 10));
  }
  return process;
}

/// In rising order. This process is among them, unless /proc is missing.
std::vector<pid_t> processes_of_this_program() {
  std::vector<pid_t> found;
  std::error_code listing;
  for (std::filesystem::directory_iterator each("/proc", listing), end; !listing && each != end;
       each.increment(listing)) {
    const auto process = static_cast<pid_t>(std::strtol(each->path().filename().c_str(), nullptr, 10));
    std::error_code unreadable;
    if (process > 0 && std::filesystem::equivalent(each->path() / "exe", "/proc/self/exe", unreadable))
      found.push_back(process);
  }
  std::ranges::sort(found);
  return found;
}

std::vector<pid_t> neighbour_processes() {
  const std::vector<pid_t> all = processes_of_this_program();
  for (int generations = 1; generations <= most_generations; ++generations) {
    const pid_t launcher = ancestor_of(getpid(), generations);
    std::vector<pid_t> kin = all;
    std::erase_if(kin, [&](pid_t each) { return ancestor_of(each, generations) != launcher; });
    if (launcher != 0 && kin.size() > 1) return kin;
  }
  return {};
}

bool has_this_entry(pid_t process, const char* file, char separator, std::string_view start) {
  return process_entry(process, file, separator, start) == process_entry(getpid(), file, separator, start);
}

}  // namespace

void share_host_with_neighbours(engine& runtime) {
  if (launcher_process() || launcher_share().ranks != 1) return;
  rank_among job;
  {
    const auto held = enter_mpi();
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
  }
  if (job.ranks == 1) return;
  correct_launcher({}, job);
  const std::vector<pid_t> neighbours = neighbour_processes();
  const auto me = std::ranges::find(neighbours, getpid());
  if (me == neighbours.end() || std::cmp_greater(neighbours.size(), job.ranks)) return;

  const rank_card mine = describe_rank(runtime);
  std::vector<rank_card> cards;
  for (const pid_t each : neighbours) {
    rank_card& card = cards.emplace_back(mine);
    if (!has_this_entry(each, "status", '\n', "Cpus_allowed:")) card.mask = ~mine.mask;
    if (!has_this_entry(each, "environ", '\0', "CUDA_VISIBLE_DEVICES=")) card.devices = {};
  }
  share_host(runtime, cards, static_cast<int>(me - neighbours.begin()));
}

}  // namespace sidus::detail::capi
