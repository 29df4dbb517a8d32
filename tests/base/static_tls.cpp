// Uses up the static thread-local storage, as large Python packages do, and then loads the C interface.
//
// usage: static_tls FILLER PROBE LIBRARY

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <cstdio>
#include <string>
#include <thread>

namespace {

/// Loads copies of a library until the loader refuses one, and returns why.
std::string load_copies(const char* path) {
  const int original = open(path, O_RDONLY);
  for (;;) {
    const int copy = memfd_create("filler", 0);
    off_t start = 0;
    sendfile(copy, original, &start, 1 << 24);
    if (dlopen(("/proc/self/fd/" + std::to_string(copy)).c_str(), RTLD_NOW) == nullptr) return dlerror();
  }
}

int fail(const std::string& reason) {
  std::puts(reason.c_str());
  return 1;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return fail("usage: static_tls FILLER PROBE LIBRARY");
  if (const std::string refusal = load_copies(arguments[1]); refusal.find("static TLS") == std::string::npos)
    return fail(refusal);
  void* const probe = dlopen(arguments[2], RTLD_NOW);
  void* const library = probe != nullptr ? dlopen(arguments[3], RTLD_NOW) : nullptr;
  if (library == nullptr) return fail(dlerror());

  bool works = false;
  std::thread([&] {
    const auto remember = reinterpret_cast<double (*)(double, double)>(dlsym(probe, "remember"));
    const auto init = reinterpret_cast<int (*)(void*)>(dlsym(library, "starpu_init"));
    works = remember(1.5, 4) == 6 && init(nullptr) == 0;
    if (works) reinterpret_cast<void (*)()>(dlsym(library, "starpu_shutdown"))();
  }).join();
  return works ? 0 : fail("a thread's first use of its variables went wrong");
}
