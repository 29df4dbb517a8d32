// Programs that must end in a certain way. usage: endings NAME

#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string_view>

#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>

int main(int argc, char** argv) try {
  const std::string_view name = argc > 1 ? argv[1] : "";
  std::optional<sidus::host_access<int, 0>> outliving;
  sidus::runtime rt;
  if (name == "unheard") {
    rt.submit("breaker", [] { throw std::runtime_error("bad pivot"); });
  } else if (name == "skipped-after-a-wait") {
    const auto x = rt.value<int>("x");
    for (const char* label : {"first", "second"})
      rt.submit(label, write(x), [](int& /*value*/) { throw std::runtime_error("no"); });
    try {
      rt.wait();
    } catch (const sidus::task_error&) {
      rt.submit("skipped", read(x), [](int /*value*/) {});
    }
  } else if (name == "dropped-in-body") {
    rt.submit("parent", [&] {
      int local = 0;
      const auto x = rt.value("local", local);
      rt.submit("child", read_write(x), [](int& value) { ++value; });
    });
    rt.wait();
  } else if (name == "still-held") {
    const auto x = rt.value<int>("x");
    outliving = rt.acquire(write(x));
    rt.submit("behind", read(x), [](int /*value*/) {});
  } else if (name == "stalled") {
    const auto x = rt.value<int>("x");
    const auto y = rt.value<int>("y");
    const auto held = rt.acquire(write(x));
    rt.submit("scale", read(x), write(y), [](int from, int& to) { to = 2 * from; });
    rt.submit("print", read(y), [](int /*value*/) {}).wait();
  } else if (name == "thrown" || name == "cancelled") {
    const auto x = rt.value<int>("x");
    if (name == "cancelled") rt.cancel();
    rt.submit("factor", write(x), [](int& /*value*/) { throw std::runtime_error("bad pivot"); });
    rt.submit("solve", read(x), [](int /*value*/) {});
    rt.wait();
  } else if (name == "too-large") {
    rt.submit("fill", write(rt.vector<char>("x", 1 << 24)), [](sidus::view<char> /*bytes*/) {});
    rt.wait();
  } else if (name == "changed-input" || name == "overlap") {
    int value = 0;
    const auto x = rt.value("x", value);
    if (name == "overlap") (void)rt.value("y", value);
    rt.submit("peek", read(x), [&](int /*value*/) { ++value; });
    rt.wait();
  } else if (name == "cuda") {
    rt.submit("lonely", sidus::on_cuda([](sidus::cuda_queue& /*queue*/) {}));
  } else if (name == "opencl") {
    rt.submit("lonely", sidus::on_opencl([](sidus::opencl_queue& /*queue*/) {}));
  }
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 1;
}
