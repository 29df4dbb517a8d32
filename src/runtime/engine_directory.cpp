#include "runtime/engine_directory.hpp"

#include <pthread.h>

#include <map>
#include <set>

#include "base/diagnostics.hpp"
#include "base/settings.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

struct running_engine {
  std::weak_ptr<engine> runtime;
  std::unique_ptr<core_claim> cores;
};

struct directory {
  std::mutex lock;
  std::map<std::uint64_t, running_engine> running;
  std::vector<std::shared_ptr<engine>> abandoned;
};

directory& engines();

/// Exit handlers are about to destroy what the tasks use, so no more may start.
void pause_all_engines() {
  std::vector<std::shared_ptr<engine>> all;
  const std::lock_guard held(engines().lock);
  for (const auto& [serial, each] : engines().running) {
    if (const auto& runtime = all.emplace_back(each.runtime.lock())) runtime->room().pauses.fetch_add(1);
  }
}

/// Never destroyed, since a static runtime may stop after it would have been.
directory& engines() {
  static directory& all = *[] {
    const auto unlock = [] { engines().lock.unlock(); };
    pthread_atfork([] { engines().lock.lock(); }, unlock, unlock);
    on_exit_in_body(pause_all_engines);
    return new directory;
  }();
  return all;
}

}  // namespace

void list_engine(const std::shared_ptr<engine>& started, std::unique_ptr<core_claim> cores) {
  const std::lock_guard held(engines().lock);
  engines().running.emplace(started->threads().serial(), running_engine{started, std::move(cores)});
}

void unlist_engine(std::uint64_t serial) {
  const std::lock_guard held(engines().lock);
  engines().running.erase(serial);
}

std::shared_ptr<engine> find_engine(std::uint64_t serial) {
  const std::lock_guard held(engines().lock);
  const auto found = engines().running.find(serial);
  std::shared_ptr<engine> runtime = found != engines().running.end() ? found->second.runtime.lock() : nullptr;
  if (runtime) runtime->threads().require_own_process();
  return runtime;
}

void abandon_engine(std::shared_ptr<engine> stuck) {
  const std::lock_guard held(engines().lock);
  engines().abandoned.push_back(std::move(stuck));
}

void warn_of_unknown_variables() {
  static auto& warned = *new std::set<std::string>;
  const std::lock_guard held(engines().lock);
  for (const std::string& message : unknown_variables()) {
    if (warned.insert(message).second) warn(message);
  }
}

}  // namespace sidus::detail
