// The work of recursion.hpp on Sidus.

#include "recursion.hpp"

#include <sidus/sidus.hpp>

namespace {

struct on_sidus {
  class group {
   public:
    explicit group(on_sidus& on) : rt_(on.rt) {}
    void fork(const auto& work) { forked_[count_++] = rt_.spawn("work", work); }
    void join() {
      while (count_ != 0) forked_[--count_].wait();
    }

   private:
    sidus::runtime& rt_;
    std::array<sidus::future<void>, 16> forked_;
    std::size_t count_ = 0;
  };

  void start(const auto& work) { rt.spawn("start", work).wait(); }
  void both(const auto& first, const auto& second) {
    const auto forked = rt.spawn("work", first);
    second();
    forked.wait();
  }
  void even(std::size_t count, const auto& body) { sidus::parallel_for(rt, "loop", 0, count, body); }
  void uneven(std::size_t count, const auto& body) { even(count, body); }

  sidus::runtime rt{{.cpu_workers = recursion::workers(), .cuda_devices = 0, .opencl_devices = 0}};
};

}  // namespace

int main(int argc, char** argv) try {
  on_sidus on;
  return recursion::run(on, argc, argv);
} catch (const std::exception& problem) {
  std::fprintf(stderr, "recursion: %s\n", problem.what());
  return 1;
}
