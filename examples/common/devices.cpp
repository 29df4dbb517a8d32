#include "devices.hpp"

#include <algorithm>
#include <vector>

#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>

namespace examples {

using enum sidus::processor;

namespace {

bool has_gpu(sidus::processor kind) {
  sidus::settings trial = device_choice{kind, true}.settings();
  trial.cpu_workers = 1;
  trial.store_models = false;
  return sidus::runtime(trial).workers(kind) != 0;
}

}  // namespace

sidus::settings device_choice::settings() const {
  return {.cuda_devices = kind == cuda ? 1 : 0,
          .opencl_devices = kind == opencl ? 1 : 0,
          .opencl_on_cpus = !is_gpu};
}

device_choice choose_device(std::string_view name, sidus::processor fallback) {
  if (name == "cpu") return {cpu, false};
  if (name == "cuda" || (name == "best" && has_gpu(cuda))) return {cuda, true};
  if (has_gpu(opencl)) return {opencl, true};
  return {name == "opencl" ? opencl : fallback, false};
}

std::string require_device(sidus::runtime& rt, sidus::processor kind) {
  // Sidus refuses a task that nothing can run, and gives the reason.
  const auto nothing = [](auto&... /*queue*/) {};
  if (kind == cpu) rt.submit("start", sidus::on_cpu(nothing)).wait();
  if (kind == cuda) rt.submit("start", sidus::on_cuda(nothing)).wait();
  if (kind == opencl) rt.submit("start", sidus::on_opencl(nothing)).wait();
  return kind == cpu ? "the CPUs" : rt.memories().at(1).name;
}

sidus::worker_group all_workers(sidus::runtime& rt, sidus::processor kind) {
  std::vector<sidus::worker> members(static_cast<std::size_t>(rt.workers(kind)));
  std::ranges::generate(members, [&, index = 0]() mutable { return sidus::worker{kind, index++}; });
  return {rt, "all of kind " + std::to_string(static_cast<int>(kind)), members};
}

}  // namespace examples
