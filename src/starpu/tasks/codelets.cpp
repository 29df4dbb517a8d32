#include "starpu/tasks/codelets.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "starpu/core/codelet_calls.hpp"

namespace sidus::detail::capi {
namespace {

constexpr unsigned shared_codelet_number = codelet_numbers - 1;

constinit std::mutex codelets_lock;
constinit unsigned last_codelet_number = 0;
constinit std::array<run_counts*, STARPU_NMAXWORKERS> runs_by_worker{};

}  // namespace

void prepare_run_counts(std::size_t workers) {
  for (run_counts*& each : std::span(runs_by_worker).first(workers)) {
    if (each == nullptr) each = new run_counts;
  }
}

void adopt_codelet(starpu_codelet& codelet) {
  const std::lock_guard held(codelets_lock);
  if (codelet.checked != 0) return;
  if (codelet.where == 0) {
    codelet.where = static_cast<std::uint32_t>(kinds_of(codelet, -1, 7) * STARPU_CPU |
                                               (codelet.hip_funcs[0] != nullptr ? STARPU_HIP : 0) |
                                               (codelet.max_fpga_funcs[0] != nullptr ? STARPU_MAX_FPGA : 0));
  }
  last_codelet_number = std::min(last_codelet_number + 1, shared_codelet_number);
  std::atomic_ref(codelet.checked).store(static_cast<int>(last_codelet_number), std::memory_order_release);
}

run_counts& runs_on(int worker) { return *runs_by_worker[static_cast<std::size_t>(worker)]; }

std::uint64_t total_runs_on(int worker) {
  const std::lock_guard held(codelets_lock);
  std::uint64_t total = 0;
  for (const tally& each : std::span(runs_on(worker)).first(last_codelet_number + 1)) total += each.read();
  return total;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_codelet_init(starpu_codelet* cl) { *cl = {}; }

void starpu_codelet_display_stats(starpu_codelet* cl) {
  if (cl == nullptr) refuse(__func__, "the codelet is NULL");
  const char* name = cl->name != nullptr || cl->model == nullptr ? cl->name : cl->model->symbol;
  std::string text = fmt::format("Statistics for codelet {}\n", name != nullptr ? name : "without a name");
  const unsigned number = static_cast<unsigned>(std::atomic_ref(cl->checked).load()) % codelet_numbers;
  if (number == shared_codelet_number) {
    text += fmt::format("\tonly the first {} codelets are counted\n", shared_codelet_number - 1);
  } else if (running != nullptr) {
    std::vector<std::uint64_t> counts(running->workers.size());
    double total = 0;
    for (int id = 0; std::uint64_t & each : counts)
      total += static_cast<double>(each = runs_on(id++)[number].read());
    for (std::size_t id = 0; id != counts.size(); ++id) {
      text += fmt::format("\t{} -> {} / {:.0f} ({:.2f} %)\n", running->workers[id].name, counts[id], total,
                          100 * static_cast<double>(counts[id]) / std::max(total, 1.0));
    }
  }
  std::fputs(text.c_str(), stderr);
}
