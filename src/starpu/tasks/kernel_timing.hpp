#pragma once

// Times the kernels of codelets that have a measured model.
//
// A measurement costs several times what a short task does, so each thread takes a sample: the first few runs
// of each model and size, and then one in a few hundred. STARPU_CALIBRATE asks for all of them.

#include <memory>

#include "base/sync.hpp"
#include "starpu/models/history.hpp"
#include "starpu/tasks/work.hpp"

namespace sidus::detail::capi {

/// Comes just before the kernel, on its thread.
class kernel_timing {
 public:
  kernel_timing(const starpu_codelet& codelet, const work& closure, unsigned implementation)
      : sample_(is_measured(codelet.model) ? begin(*codelet.model, closure, implementation) : nullptr) {}

  /// The kernel has returned.
  void end() {
    if (sample_) [[unlikely]]
      record(*sample_);
  }

 private:
  struct sample {
    history_key key;
    const work& closure;
    clock::time_point began;
  };

  /// Null unless this run is to be timed.
  [[nodiscard]] static std::unique_ptr<sample> begin(const starpu_perfmodel& model, const work& closure,
                                                     unsigned implementation);
  static void record(const sample& taken);

  std::unique_ptr<sample> sample_;
};

}  // namespace sidus::detail::capi
