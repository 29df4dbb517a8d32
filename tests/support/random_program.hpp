#pragma once

// Seeded programs of blends, and what running them one by one gives.

#include <random>
#include <vector>

#include "support/blend.hpp"

namespace sidus::test {

struct blend_step {
  std::size_t out;
  std::size_t a;
  std::size_t b;
  bool keeps;
  bodies where;
  word salt;
  int level;
};

class random_program {
 public:
  random_program(unsigned seed, std::size_t handles, std::size_t length, std::vector<bodies> places)
      : random_(seed), places_(std::move(places)), values_(handles, std::vector<word>(length)) {
    places_.insert(places_.end(), {bodies::cpu, bodies::all});
    for (std::vector<word>& value : values_) {
      for (word& each : value) each = static_cast<word>(random_());
    }
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }

  /// Draws a step and applies it to `values()`.
  blend_step next() {
    // Places come in runs, so that chains form on a device.
    if (below(4) == 0) where_ = places_[below(places_.size())];
    const std::size_t count = values_.size();
    const blend_step step{below(count),
                          below(count),
                          below(count),
                          below(3) != 0,
                          where_,
                          static_cast<word>(random_()),
                          below(4) == 0 ? static_cast<int>(below(5)) - 2 : 0};
    blend_on_host<1>(view_of(step.out), view_of(step.a), view_of(step.b), step.keeps ? 1 : 0, step.salt);
    return step;
  }

  template <class Graph, class Handles>
  void submit_next(Graph& graph, const Handles& handles) {
    const auto [out, a, b, keeps, where, salt, level] = next();
    if (keeps) {
      blend(graph, where, read_write(handles[out]), read(handles[a]), read(handles[b]), salt, level);
    } else {
      blend(graph, where, write(handles[out]), read(handles[a]), read(handles[b]), salt, level);
    }
  }

  [[nodiscard]] std::vector<std::vector<word>>& values() { return values_; }

 private:
  view<word> view_of(std::size_t index) { return {values_[index].data(), {values_[index].size()}}; }

  std::mt19937 random_;
  std::vector<bodies> places_;
  bodies where_ = bodies::cpu;
  std::vector<std::vector<word>> values_;
};

template <class T>
std::vector<std::remove_const_t<T>> contents(const view<T>& elements) {
  return {elements.begin(), elements.end()};
}

}  // namespace sidus::test
