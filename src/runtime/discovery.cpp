#include "runtime/discovery.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <set>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "base/runtime_thread.hpp"
#include "base/settings.hpp"
#include "build_config.hpp"
#include "machine/launcher.hpp"

namespace sidus::detail {
namespace {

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

void run_module(const device_kind& row, const settings& wanted, discovery& found) {
  if (std::ranges::count(built_drivers, row.module) == 0) {
    found.reason = "not built: this Sidus was configured without it";
    return;
  }
  // The vendor's threads are not in a forked child, and its library cannot start again there.
  static std::array<std::atomic<std::uint32_t>, processor_kinds> first_users{};
  std::uint32_t first_user = 0;
  if (!first_users[static_cast<std::size_t>(row.kind)].compare_exchange_strong(first_user,
                                                                               fork_depth() + 1) &&
      first_user != fork_depth() + 1) {
    found.reason = "no driver: it was started before this process was forked, and cannot start again";
    return;
  }
  const std::string file = fmt::format("libsidus-{}.so", row.module);
  const blocked_signals for_vendors_threads;
  // Never closed: vendors' libraries start threads and register exit handlers.
  void* module = dlopen((library_directory() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, driver_symbol) : nullptr;
  if (entry == nullptr) {
    found.reason = fmt::format("no driver: {}", dlerror());
    return;
  }
  reinterpret_cast<driver_function>(entry)(wanted, found);
}

using device_list = std::vector<std::unique_ptr<device>>;

/// Returns whether there was any.
bool set_aside(device_list& devices, device_list::iterator first, device_list::iterator last,
               const std::string& reason, hardware& chosen) {
  for (auto each = first; each != last; ++each) chosen.unused.push_back({(*each)->info, reason});
  const bool any = first != last;
  devices.erase(first, last);
  return any;
}

template <class Condition>
void set_aside_if(discovery& found, Condition holds, const std::string& reason, hardware& chosen) {
  const auto rest = std::stable_partition(found.devices.begin(), found.devices.end(),
                                          [&](const auto& each) { return !holds(each->info); });
  if (set_aside(found.devices, rest, found.devices.end(), reason, chosen))
    found.reason = "no device: " + reason;
}

/// Ranks on a host take its devices in turn, and share them when there are too few.
void keep_share(device_list& devices, rank_among share, std::optional<int> limit, std::string_view limit_name,
                hardware& chosen) {
  // A device that is really the host's CPU is the last resort of every rank.
  const auto real_end = std::ranges::find_if(devices, [](const auto& each) { return each->info.on_host; });
  const auto real = static_cast<int>(real_end - devices.begin());
  const int first = real * share.rank / share.ranks;
  const int fair = std::max(1, real * (share.rank + 1) / share.ranks - first);
  std::rotate(devices.begin(), devices.begin() + first, real_end);
  if (!limit && real != 0)
    set_aside(devices, devices.begin() + fair, real_end, "it is left to the other ranks on this host",
              chosen);
  const int room = max_devices - static_cast<int>(chosen.accelerators.size());
  const int most = std::min({static_cast<int>(devices.size()), limit.value_or(room), room});
  set_aside(devices, devices.begin() + most, devices.end(),
            limit == most ? fmt::format("{} is {}", limit_name, most)
                          : fmt::format("a runtime has at most {} devices", max_devices),
            chosen);
}

}  // namespace

hardware find_hardware(const settings& wanted, host_share share, const driver_set& drivers) {
  hardware chosen;
  discovery host;
  (drivers[0] ? drivers[0] : discover_cpu)(wanted, host);
  chosen.cpu = std::move(host.devices.at(0));
  chosen.reasons[0] = "switched off: cpu_workers is 0";

  std::array<std::set<std::string>, processor_kinds> claimed;
  for (const device_kind& row : accelerator_kinds) {
    const auto kind = static_cast<std::size_t>(row.kind);
    discovery found;
    if (wanted.*row.limit == 0) {
      found.reason = fmt::format("switched off: {} is 0", row.limit_name);
    } else if (drivers[kind]) {
      drivers[kind](wanted, found);
    } else {
      run_module(row, wanted, found);
    }

    if (row.on_cpus != nullptr && !(wanted.*row.on_cpus).value_or(false)) {
      set_aside_if(found, std::mem_fn(&device_info::on_host),
                   fmt::format("{} devices that are CPUs count only with {}", row.name, row.on_cpus_name),
                   chosen);
    }
    for (std::size_t earlier = 1; earlier != kind; ++earlier) {
      const auto is_claimed = [&](const device_info& about) {
        return std::ranges::any_of(about.identities,
                                   [&](const std::string& id) { return claimed[earlier].contains(id); });
      };
      set_aside_if(found, is_claimed,
                   fmt::format("{} drives the same GPU; set {} to 0 to give it to {}",
                               device_kinds[earlier].name, device_kinds[earlier].limit_name, row.name),
                   chosen);
    }
    // Before sharing, so that a GPU that another rank takes through one driver is not taken here through
    // another.
    for (const auto& each : found.devices)
      claimed[kind].insert(each->info.identities.begin(), each->info.identities.end());
    const auto real = static_cast<int>(
        std::ranges::count_if(found.devices, [](const auto& each) { return !each->info.on_host; }));
    const rank_among viewers = gpu_share(share, real);
    keep_share(found.devices, viewers, wanted.*row.limit, row.limit_name, chosen);
    for (auto& each : found.devices) {
      chosen.sharers.push_back(each->info.on_host ? share.ranks : (viewers.ranks + real - 1) / real);
      chosen.accelerators.push_back(std::unique_ptr<accelerator>(static_cast<accelerator*>(each.release())));
    }
    chosen.reasons[kind] = std::move(found.reason);
  }
  return chosen;
}

}  // namespace sidus::detail
