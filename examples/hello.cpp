// The smallest Sidus program: three tasks, ordered by the data that they name.

#include <cstdio>

#include <sidus/sidus.hpp>

int main() {
  sidus::runtime rt;
  auto a = rt.value<int>("a");
  auto b = rt.value<int>("b");

  // The first two tasks may run at the same time. The third waits for both.
  rt.submit("six", write(a), [](int& a) { a = 6; });
  rt.submit("seven", write(b), [](int& b) { b = 7; });
  rt.submit("multiply", read(a), read_write(b), [](const int& a, int& b) { b *= a; });

  const auto product = rt.acquire(read(b));
  std::printf("Hello from %d CPU workers: 6 x 7 = %d\n", rt.workers(sidus::processor::cpu), *product);
  return *product == 42 ? 0 : 1;
}
