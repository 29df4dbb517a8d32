#include "job.hpp"

#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include <fmt/core.h>

#include "devices.hpp"
#include "ranks.hpp"
#include "scramble.hpp"

namespace examples {
namespace {

void require_same_options(std::span<const char* const> words) {
  std::uint64_t hash = 0;
  for (const std::string_view word : words) hash = scramble(hash, std::hash<std::string_view>{}(word));
  if (!same_on_all_ranks(hash)) throw shared_failure("the ranks have different options; give them the same");
}

}  // namespace

std::array<int, 2> job::grid() const {
  std::array<int, 2> sides{};
  MPI_Dims_create(world.size(), 2, sides.data());
  return sides;
}

int run_job(command_line& line, int argc, const char* const* argv, const std::string& device,
            const std::function<void(const job&)>& work) try {
  // The options shape the runtime, so a complaint about them has to wait until the ranks can talk.
  std::optional<std::string> help, complaint;
  try {
    help = line.parse(argc, argv);
  } catch (const std::runtime_error& failure) {
    complaint = failure.what();
  }
  const auto chosen = choose_device(complaint || help ? "cpu" : device, sidus::processor::cpu);
  sidus::runtime rt(chosen.settings());
  sidus::mpi::cluster world(rt);

  const auto report = [&](const std::exception& failure) {
    if (world.rank() == 0) fmt::print(stderr, "{}: {}\n", line.program(), failure.what());
    return 1;
  };
  // Every rank throws these two together. Any other exception unwinds the cluster, which ends the job.
  try {
    if (const auto first = first_message(complaint)) throw shared_failure(*first);
    require_same_options({argv + 1, argv + argc});
    if (!help) {
      work({rt, world, chosen.kind, all_or_none([&] { return require_device(rt, chosen.kind); })});
    } else if (world.rank() == 0) {
      fmt::print("{}", *help);
    }
    return 0;
  } catch (const shared_failure& failure) {
    return report(failure);
  } catch (const sidus::task_error& failure) {
    return report(failure);
  }
} catch (const std::exception& failure) {
  fmt::print(stderr, "{}: {}\n", line.program(), failure.what());
  return 1;
}

}  // namespace examples
