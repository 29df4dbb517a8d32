#include "starpu/core/session.hpp"

#include <fmt/format.h>

namespace sidus::detail::capi {

session* running = nullptr;

constinit thread_local const refusal_subject* refusal_subject::innermost = nullptr;

std::optional<label> refusal_subject::current() {
  if (innermost == nullptr || innermost->describe_ == nullptr) return std::nullopt;
  return innermost->describe_(innermost->task_);
}

void refuse(const char* function, std::string_view text) {
  // The engine's errors name their task themselves.
  if (const std::optional<label> task = refusal_subject::current();
      task && text.find(fmt::format("task \"{}\"", task->text)) == std::string_view::npos)
    fatal(located(task->where, fmt::format("task \"{}\": {}: {}", task->text, function, text)));
  fatal(located_on_rank(fmt::format("{}: {}", function, text)));
}

void readmit_soon(node& held) { running->runtime->flow().readmit_soon(held); }
void complete_soon(node& held) { running->runtime->flow().complete_soon(held); }

}  // namespace sidus::detail::capi
