// Compares the surveys of the ranks on each host.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tools/survey.hpp"

namespace sidus::detail {
namespace {

using terminal::document;
using rank_list = std::vector<unsigned>;

class host_check {
 public:
  host_check(std::string host, std::vector<const document*> ranks, std::vector<std::string>& warnings)
      : host_(std::move(host)), ranks_(std::move(ranks)), warnings_(warnings) {}

  void shared_cores() {
    std::map<unsigned, rank_list> users;
    for (const document* rank : ranks_) {
      for (const unsigned cpu : rank->at("cores").at("used_cpus")) users[cpu].push_back(rank->at("rank"));
    }
    std::map<rank_list, std::vector<unsigned>> shared;
    for (const auto& [cpu, sharers] : users) {
      if (sharers.size() > 1) shared[sharers].push_back(cpu);
    }
    for (const auto& [sharers, cpus] : shared) {
      warn(sharers, fmt::format("overlap on CPU{} {}; start fewer ranks, or give each its own cores",
                                cpus.size() == 1 ? "" : "s", terminal::ranges_text(cpus)));
    }
  }

  void crowded_ranks() {
    for (const document* rank : ranks_) {
      const document& cores = rank->at("cores");
      const std::size_t threads = cores.at("threads").size();
      const std::size_t cpus = cores.at("used_cpus").size();
      if (cores.at("allowed") == 1 && cores.at("on_host") > ranks_.size()) {
        warn({rank->at("rank")},
             fmt::format("is confined to 1 of {} cores; use mpirun --bind-to none, or srun --cpus-per-task=N",
                         cores.at("on_host").get<int>()));
      } else if (threads > cpus) {
        warn({rank->at("rank")},
             fmt::format("has {} threads on {}", threads, terminal::counted(cpus, "CPU")));
      }
    }
  }

  void shared_devices() {
    struct use {
      std::string name;
      rank_list ranks;
      double memory = 0;
      double budgets = 0;
    };
    // A launcher may show each rank other devices under the same numbers, so names are a last resort.
    std::map<std::string, use> devices;
    for (const document* rank : ranks_) {
      for (const document& device : rank->at("devices")) {
        if (!device.at("unused").is_null()) continue;
        const document& identities = device.at("identities");
        use& known = devices[identities.empty() ? device.at("name") : identities.front()];
        known.name = device.at("name");
        known.ranks.push_back(rank->at("rank"));
        known.memory = bytes_in(device, "memory_bytes");
        known.budgets += bytes_in(device, "budget_bytes");
      }
    }
    for (const auto& [identity, device] : devices) {
      if (device.ranks.size() == 1) continue;
      warn(device.ranks, fmt::format("overlap on {}", device.name));
      check_budgets(device.ranks, device.budgets, device.memory, device.name);
    }
  }

  void host_memory() {
    rank_list all;
    double budgets = 0;
    for (const document* rank : ranks_) {
      all.push_back(rank->at("rank"));
      budgets += bytes_in(rank->at("memory"), "budget_bytes");
    }
    check_budgets(all, budgets, bytes_in(ranks_.front()->at("memory"), "memory_bytes"), "the host");
  }

 private:
  static double bytes_in(const document& memory, const char* field) {
    return memory.at(field).is_null() ? 0 : memory.at(field).get<double>();
  }

  void check_budgets(const rank_list& ranks, double budgets, double memory, std::string_view name) {
    if (memory == 0 || budgets <= memory) return;
    warn(ranks, fmt::format("may take {} of {}, which has {}; lower the budgets",
                            terminal::size_text(budgets), name, terminal::size_text(memory)));
  }

  void warn(const rank_list& ranks, std::string_view text) {
    warnings_.push_back(fmt::format("on {}, rank{} {} {}", host_, ranks.size() == 1 ? "" : "s",
                                    terminal::ranges_text(ranks), text));
  }

  std::string host_;
  std::vector<const document*> ranks_;
  std::vector<std::string>& warnings_;
};

}  // namespace

std::vector<std::string> find_overlaps(const document& ranks) {
  std::map<std::string, std::vector<const document*>> hosts;
  for (const document& rank : ranks) {
    if (!rank.at("cores").is_null()) hosts[rank.at("host")].push_back(&rank);
  }
  std::vector<std::string> warnings;
  for (auto& [host, residents] : hosts) {
    host_check check(host, std::move(residents), warnings);
    check.shared_cores();
    check.crowded_ranks();
    check.shared_devices();
    check.host_memory();
  }
  return warnings;
}

}  // namespace sidus::detail
