#pragma once

// The one policy that the engine's host sees, which stands for those of all contexts.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

class context_policies final : public hosted_policy {
 public:
  explicit context_policies(engine& runtime);
  /// Waits for the pops that are under way.
  ~context_policies();
  context_policies(const context_policies&) = delete;
  context_policies& operator=(const context_policies&) = delete;

  [[nodiscard]] node* pop(worker_index me) override;
  /// If a thread has waited long and nothing has moved, this says once what is kept.
  void review(standstill so_far) override;

 private:
  policy_host& host_;
  wait_room& room_;
  stall_reporter reporter_;
  /// The watchdog's own.
  bool has_warned_ = false;
};

}  // namespace sidus::detail::capi
