#include "starpu/core/session.hpp"

#include <deque>

#include <fmt/format.h>

namespace sidus::detail::capi {

session* running = nullptr;

namespace {

struct resumption {
  node* held;
  bool completes;
};

/// Resuming a node may run a callback that resumes the next, so beyond some depth they wait their turn.
void resume_soon(resumption next) {
  constexpr int depth_limit = 16;
  thread_local int depth = 0;
  thread_local std::deque<resumption> waiting;
  if (depth == depth_limit) return waiting.push_back(next);
  engine& runtime = *running->runtime;
  for (++depth;; waiting.pop_front()) {
    next.completes ? runtime.complete(*next.held) : runtime.readmit(*next.held);
    if (depth != 1 || waiting.empty()) break;
    next = waiting.front();
  }
  --depth;
}

}  // namespace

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

void readmit_soon(node& held) { resume_soon({&held, false}); }
void complete_soon(node& held) { resume_soon({&held, true}); }

}  // namespace sidus::detail::capi
