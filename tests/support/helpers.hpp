#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>

#include <sidus/sidus.hpp>

namespace sidus::test {

inline settings cpus(int workers) {
  return {.cpu_workers = workers, .cuda_devices = 0, .opencl_devices = 0, .store_models = false};
}

/// A condition that never comes is caught by the suite's time limit.
template <class Condition>
void spin_until(Condition holds) {
  while (!holds()) std::this_thread::yield();
}

class gate {
 public:
  void open() { open_ = true; }
  void pass() const {
    spin_until([this] { return open_.load(); });
  }

 private:
  std::atomic<bool> open_{false};
};

/// Matches a function that throws an `Error` whose text has all of these parts.
template <class Error = error, class... Parts>
auto throws(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

/// Sets, or with null unsets, an environment variable until the end of the scope.
class scoped_variable {
 public:
  scoped_variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    assign(value);
  }
  ~scoped_variable() { assign(before_ ? before_->c_str() : nullptr); }
  scoped_variable(const scoped_variable&) = delete;
  scoped_variable& operator=(const scoped_variable&) = delete;

 private:
  void assign(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace sidus::test
