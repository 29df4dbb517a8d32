#include "diagnose/checker.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {

void checker::note_creation(const data& fresh) {
  const std::lock_guard held(lock_);
  ended_.erase(&fresh);
}

void checker::note_end(const data& ending) {
  borrowed_.remove(ending);
  const std::lock_guard held(lock_);
  ended_[&ending] = ending.name;
}

void checker::require_alive(const data* target, const label& user) {
  const std::lock_guard held(lock_);
  if (const auto found = ended_.find(target); found != ended_.end())
    misuse(user.where,
           fmt::format("\"{}\" was given \"{}\", a handle that has ended", user.text, found->second));
}

}  // namespace sidus::detail
