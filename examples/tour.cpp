// One short function for each feature of a single rank. The guides in docs/ quote them.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <sidus/models.hpp>
#include <sidus/sidus.hpp>
#include <sidus/sparse.hpp>

namespace {

bool task_parts(sidus::runtime& rt) {
  int calls = 0;
  auto x = rt.value<int>("x");
  const sidus::task first = rt.submit("set", write(x), [](int& x) { x = 1; });
  const sidus::kernel add{"add", [](int& x, int amount) { x += amount; }};
  rt.submit(add, read_write(x), sidus::arguments(41), sidus::priority(1), sidus::after(first),
            sidus::on_done([&] { ++calls; }));
  rt.wait();
  return *rt.acquire(read(x)) == 42 && calls == 1;
}

bool failures(sidus::runtime& rt) {
  auto x = rt.value<int>("x");
  rt.submit("factor", write(x), [](int& /*x*/) { throw std::runtime_error("bad pivot"); });
  rt.submit("solve", read_write(x), [](int& x) { ++x; });  // Skipped, since x has failed.
  try {
    rt.wait();
  } catch (const sidus::task_error& failure) {
    std::puts(failure.what());
    return failure.cause() != nullptr;
  }
  return false;
}

bool commuting(sidus::runtime& rt) {
  auto total = rt.value<int>("total");
  rt.submit("clear", write(total), [](int& total) { total = 0; });
  for (const int amount : {1, 2, 3})
    rt.submit("add", commute(total), [amount](int& total) { total += amount; });
  return *rt.acquire(read(total)) == 6;
}

bool partitions(sidus::runtime& rt) {
  std::vector<int> elements(64, 0);
  int seen = 0;
  auto a = rt.matrix("A", elements.data(), 8, 8, 8);
  auto tiles = rt.partition(a, sidus::split::blocks(4, 4));
  auto bands = rt.partition(a, sidus::split::rows(8));               // A second view.
  auto inner = rt.partition(tiles(1, 2), sidus::split::columns(2));  // A nested one.
  rt.submit("column", read_write(inner[0]), [](auto column) { column(1, 0) = 7; });
  rt.submit("band", read(bands[3]), [&](auto band) { seen = band(0, 4); });  // Sees that 7.
  rt.wait();
  return seen == 7;
}

bool sparse_matrices(sidus::runtime& rt) {
  const std::vector<double> values{1, 2, 3};
  const std::vector<int> row_starts{0, 2, 3};
  const std::vector<int> column_indices{0, 1, 1};
  auto a = sidus::make_csr(rt, "A", {2, 2}, values, row_starts, column_indices);
  auto sums = rt.vector<double>("sums", 2);
  rt.submit("row sums", read(a), write(sums), [](auto a, auto sums) {
    for (std::size_t i = 0; i != a.rows; ++i)
      sums[i] = std::reduce(a.values.data() + a.row_starts[i], a.values.data() + a.row_starts[i + 1]);
  });
  const auto result = rt.acquire(read(sums));
  return result[0] == 3 && result[1] == 3;
}

template <class View>
struct planes {
  View real, imaginary;
};
struct split_complex {
  template <class View>
  planes<View> operator()(View real, View imaginary) const {
    return {real, imaginary};
  }
};

bool own_layouts(sidus::runtime& rt) {
  sidus::compound z{split_complex{}, rt.vector<double>("re", 1), rt.vector<double>("im", 1)};
  rt.submit("set", write(z), [](auto z) { z.real[0] = z.imaginary[0] = 1; });

  auto found = rt.value<std::vector<int>>("found");
  rt.submit("search", write(found), [](std::vector<int>& hits) { hits = {2, 3, 5, 7}; });
  return rt.acquire(read(z))->imaginary[0] == 1 && rt.acquire(read(found))->size() == 4;
}

bool workers(sidus::runtime& rt) {
  using enum sidus::processor;
  std::optional<sidus::worker> pinned_ran_on;
  rt.submit("step", sidus::on_worker({cpu, 1}), [&] { pinned_ran_on = sidus::this_worker(); }).wait();

  std::optional<sidus::worker> ran_on;
  const sidus::worker_group solver(rt, "solver", {{cpu, 0}, {cpu, 1}});
  rt.submit("factor", sidus::in_group(solver), [&] { ran_on = sidus::this_worker(); });
  solver.wait();
  return pinned_ran_on == sidus::worker{cpu, 1} && ran_on && ran_on->index < 2;
}

bool energy(sidus::runtime& rt) {
  const std::size_t bytes = 4096;
  sidus::models known(rt);
  known.record_energy("blur", sidus::processor::cpu, bytes, 0.25);
  const auto joules = known.expected_energy("blur", sidus::processor::cpu, bytes);
  const auto time = known.expected_time("blur", sidus::processor::cpu, bytes);  // Empty until it is timed.
  return joules == 0.25 && !time;
}

bool budgets() {
  const std::string scratch = std::filesystem::temp_directory_path();
  sidus::runtime rt({.host_memory = 4 << 20, .disk_directory = scratch});
  std::vector<sidus::handle<char>> blocks(16);
  for (auto& block : blocks) {
    block = rt.vector<char>("block", 1 << 20);
    rt.submit("fill", write(block), [](auto block) { std::ranges::fill(block, 'x'); });
  }
  rt.wait();
  for (const sidus::memory_usage& each : rt.memories())
    std::printf("%s held %zu bytes at most\n", each.name.c_str(), each.peak);
  return rt.memories().back().bytes_in != 0 && rt.acquire(read(blocks[0]))[0] == 'x';
}

}  // namespace

int main() {
  bool right = budgets();
  sidus::runtime rt({.cpu_workers = 3, .store_models = false});
  for (const auto feature :
       {task_parts, failures, commuting, partitions, sparse_matrices, own_layouts, workers, energy}) {
    right = feature(rt) && right;
  }
  std::puts(right ? "all is right" : "WRONG");
  return right ? 0 : 1;
}
