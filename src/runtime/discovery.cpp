#include "runtime/discovery.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/diagnostics.hpp"
#include "base/settings.hpp"
#include "build_config.hpp"

namespace sidus::detail {
namespace {

struct module_info {
  processor kind;
  /// Null if the driver was not built.
  const char* file;
  std::optional<int> settings::*limit;
  std::string_view limit_name;
};

constexpr module_info modules[] = {
    {processor::cuda, cuda_module, &settings::cuda_devices, "cuda_devices"},
    {processor::opencl, opencl_module, &settings::opencl_devices, "opencl_devices"}};

/// Found while the library loads, because its path may be relative and the program may change directory.
const std::filesystem::path& library_directory() {
  static const std::filesystem::path directory = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&library_directory), &self);
    std::error_code ignored;
    return std::filesystem::absolute(self.dli_fname != nullptr ? self.dli_fname : "", ignored).parent_path();
  }();
  return directory;
}
[[maybe_unused]] const std::filesystem::path& found_at_load = library_directory();

void run_module(const char* file, const settings& wanted, discovery& found) {
  if (file == nullptr) {
    found.reason = "not built: this Sidus was configured without it";
    return;
  }
  // Never closed: vendors' libraries start threads and register exit handlers.
  void* module = dlopen((library_directory() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, driver_symbol) : nullptr;
  if (entry == nullptr) {
    found.reason = fmt::format("no driver: {}", dlerror());
    return;
  }
  reinterpret_cast<driver_function>(entry)(wanted, found);
}

/// Ranks on a host take its devices in turn, and share them when there are too few.
void keep_share(std::vector<std::unique_ptr<device>>& devices, host_share share, std::optional<int> limit) {
  // A device that is really the host's CPU is the last resort of every rank.
  const auto real_end = std::ranges::find_if(devices, [](const auto& each) { return each->info.on_host; });
  const auto real = static_cast<int>(real_end - devices.begin());
  const int first = real * share.rank / share.ranks;
  const int fair = std::max(1, real * (share.rank + 1) / share.ranks - first);
  std::rotate(devices.begin(), devices.begin() + first, real_end);
  if (!limit && real != 0) devices.erase(devices.begin() + fair, real_end);
  devices.resize(std::min(devices.size(), static_cast<std::size_t>(limit.value_or(max_devices))));
}

}  // namespace

std::string_view name_of(processor kind) {
  constexpr std::string_view names[] = {"CPU", "CUDA", "OpenCL"};
  return names[static_cast<std::size_t>(kind)];
}

hardware find_hardware(const settings& wanted, host_share share, const driver_set& drivers) {
  hardware chosen;
  discovery host;
  (drivers[0] ? drivers[0] : discover_cpu)(wanted, host);
  chosen.cpu = std::move(host.devices.at(0));
  chosen.reasons[0] = "switched off: cpu_workers is 0";

  std::set<std::string> claimed;
  for (const module_info& module : modules) {
    const auto kind = static_cast<std::size_t>(module.kind);
    discovery found;
    if (wanted.*module.limit == 0) {
      found.reason = fmt::format("switched off: {} is 0", module.limit_name);
    } else if (drivers[kind]) {
      drivers[kind](wanted, found);
    } else {
      run_module(module.file, wanted, found);
    }

    const auto is_claimed = [&](const std::unique_ptr<device>& each) {
      return std::ranges::any_of(each->info.identities,
                                 [&](const std::string& id) { return claimed.contains(id); });
    };
    if (std::erase_if(found.devices, is_claimed) != 0) {
      found.reason = "no device: CUDA drives the same GPU; set cuda_devices to 0 to give it to OpenCL";
    }
    // Before sharing, so that a GPU that another rank takes through CUDA is not taken here through OpenCL.
    for (const auto& each : found.devices)
      claimed.insert(each->info.identities.begin(), each->info.identities.end());
    const auto real = static_cast<int>(
        std::ranges::count_if(found.devices, [](const auto& each) { return !each->info.on_host; }));
    keep_share(found.devices, share, wanted.*module.limit);
    for (auto& each : found.devices) {
      if (chosen.accelerators.size() == max_devices) break;
      chosen.sharers.push_back(each->info.on_host ? share.ranks : (share.ranks + real - 1) / real);
      chosen.accelerators.emplace_back(static_cast<accelerator*>(each.release()));
    }
    chosen.reasons[kind] = std::move(found.reason);
  }
  return chosen;
}

}  // namespace sidus::detail
