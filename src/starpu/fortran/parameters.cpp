#include "starpu/fortran/parameters.hpp"

#include <fmt/core.h>

#include <set>

namespace sidus::detail::capi::fortran {

int bits_of(constant given, std::intptr_t allowed, const char* kind, const char* function) {
  const auto bits = static_cast<std::intptr_t>(given);
  if ((bits & ~allowed) != 0) refuse(function, fmt::format("{:#x} is not {}", bits, kind));
  return static_cast<int>(bits);
}

starpu_data_access_mode mode_of(constant given, const char* function) {
  if (given == constant{})
    refuse(function, "the access mode is null; the FSTARPU_ constants get their values in fstarpu_init");
  return static_cast<starpu_data_access_mode>(
      bits_of(given, STARPU_ACCESS_MODE_MAX - 1, "an access mode such as FSTARPU_RW", function));
}

starpu_worker_archtype worker_type_of(constant given, const char* function) {
  return static_cast<starpu_worker_archtype>(
      bits_of(given, STARPU_ANY_WORKER, "a type of worker such as FSTARPU_CPU_WORKER", function));
}

unsigned count_of(int given, const char* name, const char* function) {
  if (given < 0) refuse(function, fmt::format("{} is {}, but must not be negative", name, given));
  return static_cast<unsigned>(given);
}

const char* kept_text(const char* text) {
  if (text == nullptr) return nullptr;
  static std::mutex lock;
  // Never destroyed, since the runtime may read names while the process ends.
  static auto* const texts = new std::set<std::string, std::less<>>;
  const std::lock_guard held(lock);
  return texts->emplace(text).first->c_str();
}

}  // namespace sidus::detail::capi::fortran
