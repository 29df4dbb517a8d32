#pragma once

#include <exception>
#include <memory>

#include <sidus/detail/export.hpp>
#include <sidus/label.hpp>
#include <sidus/task.hpp>

namespace sidus {

class runtime;

/// Something outside Sidus that tasks may wait for, with `after`. It is a `task` that ends when the program
/// says so. A wait for everything waits for the tasks behind it, but not for the event itself.
///
/// If it fails, the tasks that name it in `after` are skipped, and fail with its error. Copies refer to one
/// event, which fails if the last of them is destroyed before it is set; a copy as a plain `task` does not
/// count. An event may outlive its runtime.
class SIDUS_API event : public task {
 public:
  event(runtime& owner, const label& name);
  // A move copies, so that the object always refers to an event.
  event(const event&) = default;
  event& operator=(const event&) = default;

  /// Any thread may call these, in a body or a callback too. Only the first call counts.
  void set() const;
  /// The next wait for everything reports the failure, as it would a body's exception.
  void fail(const std::exception_ptr& cause) const;

 private:
  struct last_copy;
  std::shared_ptr<last_copy> last_copy_;
};

}  // namespace sidus
