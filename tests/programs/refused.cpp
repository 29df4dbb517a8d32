// Compiles as it is. Each MISTAKE must stop it with the message that meson.build expects.

#include <string>

#include <sidus/sidus.hpp>

void submit(sidus::runtime& rt, const sidus::handle<int>& x, const sidus::handle<const int>& constant) {
  rt.submit("right", write(x), read(constant), [](sidus::view<int>, sidus::view<const int>) {});
#if MISTAKE == 1
  rt.submit("writes what it reads", read(x), [](sidus::view<int>) {});
#elif MISTAKE == 2
  rt.submit("no body", read(x));
#elif MISTAKE == 3
  rt.submit("no mode", 3, [] {});
#elif MISTAKE == 4
  rt.submit("writes a constant", write(constant), [](auto) {});
#elif MISTAKE == 5
  auto text = rt.value<std::string>("text");
#elif MISTAKE == 6
  const auto count = rt.value<int>("count");
  rt.submit("writes a copy", write(count), [](int copy) { copy = 1; });
#elif MISTAKE == 7
  const sidus::view<const int> dangling = rt.acquire(read(x));
#elif MISTAKE == 8
  (void)sidus::parallel_reduce(rt, "drops fractions", 0, 4, 0, [](int i) { return i / 2.0; });
#endif
}
