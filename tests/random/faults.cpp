#include "random/faults.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace sidus::test {
namespace {

std::atomic<fault_plan*> current_plan{nullptr};

bool is_at_risk(int file) {
  struct stat about {};
  return current_plan.load() != nullptr && file > STDERR_FILENO && fstat(file, &about) == 0 &&
         S_ISREG(about.st_mode);
}

bool fails_on(int file, hazard kind) {
  if (!is_at_risk(file) || !fault_plan::strikes_now(kind)) return false;
  errno = kind == hazard::file_write ? ENOSPC : EIO;
  return true;
}

/// A transfer that does not fail is still cut short, as the system may do.
std::size_t part_of(int file, std::size_t count) {
  return count > 1024 && is_at_risk(file) ? count - 100 : count;
}

}  // namespace

fault_plan::fault_plan(long failing_operation, bool lasts, bool on_heap)
    : failing_operation_(failing_operation), lasts_(lasts), on_heap_(on_heap) {
  if (failing_operation != 0) current_plan = this;
}

fault_plan::~fault_plan() { current_plan = nullptr; }

bool fault_plan::strikes(hazard kind) {
  if (suspended.load(std::memory_order_relaxed) || on_heap_ != (kind == hazard::heap_allocation))
    return false;
  // Relaxed, so that counting hides no race from ThreadSanitizer.
  if (operations_.fetch_add(1, std::memory_order_relaxed) + 1 != failing_operation_)
    return lasts_ && struck_kind_.load(std::memory_order_relaxed) == static_cast<int>(kind);
  struck_kind_.store(static_cast<int>(kind), std::memory_order_relaxed);
  return true;
}

bool fault_plan::strikes_now(hazard kind) {
  fault_plan* plan = current_plan.load();
  return plan != nullptr && plan->strikes(kind);
}

const char* fault_plan::struck() const {
  constexpr const char* names[] = {
      "host allocations", "device allocations", "pinned allocations", "copies",      "launches", "kernels",
      "events",           "file writes",        "file reads",         "operator new"};
  return struck_kind_ < 0 ? nullptr : names[struck_kind_];
}

}  // namespace sidus::test

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" ssize_t pread(int file, void* bytes, std::size_t count, off_t offset) {
  using namespace sidus::test;
  if (fails_on(file, hazard::file_read)) return -1;
  return original<decltype(pread)>("pread")(file, bytes, part_of(file, count), offset);
}

extern "C" ssize_t pwrite(int file, const void* bytes, std::size_t count, off_t offset) {
  using namespace sidus::test;
  if (fails_on(file, hazard::file_write)) return -1;
  return original<decltype(pwrite)>("pwrite")(file, bytes, part_of(file, count), offset);
}

extern "C" ssize_t write(int file, const void* bytes, std::size_t count) {
  using namespace sidus::test;
  return fails_on(file, hazard::file_write)
             ? -1
             : original<decltype(write)>("write")(file, bytes, part_of(file, count));
}

extern "C" int fsync(int file) {
  using namespace sidus::test;
  return fails_on(file, hazard::file_write) ? -1 : original<decltype(fsync)>("fsync")(file);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
