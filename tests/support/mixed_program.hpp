#pragma once

// Seeded programs that mix every mode, views, copies and hints, on a runtime or a cluster, beside what
// running them one by one gives.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <random>
#include <vector>

#include "support/blend.hpp"

namespace sidus::test {

inline std::vector<word> packed(const view<const word, 2>& elements) {
  std::vector<word> all(elements.size());
  for (std::size_t i = 0; i != all.size(); ++i) all[i] = element(elements, i);
  return all;
}

template <class Graph, class Handle>
class mixed_program {
 public:
  static constexpr std::size_t rows = 24, columns = 18;

  mixed_program(Graph& graph, unsigned seed, std::vector<bodies> places)
      : graph_(graph), random_(seed), places_(std::move(places)) {
    places_.insert(places_.end(), {bodies::cpu, bodies::all});
  }
  ~mixed_program() {
    // Either order must work.
    if (below(2) == 0) views_.clear();
    roots_.clear();
  }
  mixed_program(const mixed_program&) = delete;
  mixed_program& operator=(const mixed_program&) = delete;

  /// Takes a matrix of `rows` by `columns`, fills it, and gives it overlapping and nested views.
  void add(Handle root) {
    std::vector<word>& value = values_.emplace_back(rows * columns);
    std::ranges::generate(value, std::ref(random_));
    const std::size_t whole = pieces_.size();
    pieces_.push_back({&roots_.emplace_back(std::move(root)), {value.data(), {rows, columns}}, {whole}});
    graph_.submit("fill", write(roots_.back()), [value](view<word, 2> to) {
      for (std::size_t i = 0; i != value.size(); ++i) element(to, i) = value[i];
    });
    cut(whole, split::rows(3));
    cut(whole + 1, split::columns(2));
    cut(whole + 1, split::list({4, 4}));
    cut(whole, split::columns(3));
    cut(whole, split::blocks(2, 3));
  }

  void step() {
    if (below(4) == 0) where_ = places_[below(places_.size())];
    // Staying near the last output lets groups and open views last.
    if (below(3) == 0) out_ = below(2) == 0 ? below(pieces_.size()) : (out_ + 1) % pieces_.size();
    if (below(3) == 0) what_ = below(16);
    const piece& out = pieces_[out_];
    const bool groups = what_ >= 3 && what_ <= 8;
    const piece& a = input_for(out, !groups);
    const piece& b = input_for(out, !groups);
    const auto salt = static_cast<word>(random_());
    const auto run = [&](const auto& access, word keep) {
      blend(graph_, where_, access, read(*a.data), read(*b.data), salt,
            below(4) == 0 ? static_cast<int>(below(5)) - 2 : 0);
      blend_on_host<2>(out.value, a.value, b.value, keep, salt);
    };
    if (what_ <= 1) {
      run(read_write(*out.data), 1);
    } else if (what_ == 2) {
      run(write(*out.data), 0);
    } else if (what_ <= 4) {
      run(commute(*out.data), 2);
    } else if (what_ <= 8) {
      run(reduce(*out.data, what_ <= 6 ? sum_ : fixed_sum_), 2);
    } else if (what_ <= 10 && &a != &out && &b != &out) {
      graph_.discard(*out.data);
      for (std::size_t i = 0; i != out.value.size(); ++i) element(out.value, i) = 0;
      what_ == 9 ? run(write(*out.data), 0) : run(reduce(*out.data, sum_), 2);
    } else if (what_ == 11 && a.value.rows() == out.value.rows() && a.value.size() == out.value.size()) {
      graph_.copy(*out.data, *a.data);
      for (std::size_t i = 0; i != out.value.size(); ++i) element(out.value, i) = element(a.value, i);
    } else if (what_ == 12) {
      prefetch(*a.data);
    } else if (what_ == 13) {
      graph_.wont_use(*a.data);
    } else if (what_ == 14 && below(8) == 0) {
      check(a);
    }
  }

  void check_all() {
    for (const piece& each : pieces_) {
      if (each.path.size() == 1) check(each);
    }
  }
  [[nodiscard]] const std::vector<word>& value_of(std::size_t root) const { return values_[root]; }

 private:
  struct piece {
    const Handle* data;
    view<word, 2> value;
    /// Its root, then a view and a child for each level.
    std::vector<std::size_t> path;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  void cut(std::size_t index, const split& how) {
    const piece parent = pieces_[index];
    const auto& parts = views_.emplace_back(graph_.partition(*parent.data, how));
    for (std::size_t at = 0; at != parts.size(); ++at) {
      word* first = &parent.value(parts.start(at % parts.pieces(0), 0), parts.start(at / parts.pieces(0), 1));
      piece& child = pieces_.emplace_back(
          piece{&parts[at], {first, {parts[at].extent(0), parts[at].extent(1)}, {1, rows}}, parent.path});
      child.path.insert(child.path.end(), {views_.size(), at});
    }
  }

  const piece& input_for(const piece& out, bool may_be_out) {
    for (;;) {
      const piece& drawn = pieces_[below(pieces_.size())];
      const auto [mine, theirs] = std::ranges::mismatch(out.path, drawn.path);
      const bool apart =
          mine != out.path.end() && theirs != drawn.path.end() && (mine - out.path.begin()) % 2 == 0;
      if (drawn.value.size() >= out.value.size() && (apart || (may_be_out && &drawn == &out))) return drawn;
    }
  }

  void prefetch(const Handle& data) {
    if constexpr (std::is_same_v<Graph, runtime>) {
      const auto kind = static_cast<processor>(below(3));
      graph_.prefetch(data, kind, static_cast<int>(random_() >> 1) % std::max(1, graph_.workers(kind)));
    } else {
      graph_.prefetch(data, static_cast<int>(random_() >> 1) % graph_.size());
    }
  }

  void check(const piece& which) {
    const auto found = graph_.acquire(read(*which.data));
    EXPECT_TRUE(packed(found) == packed(which.value)) << which.data->name();
  }

  Graph& graph_;
  std::mt19937 random_;
  std::vector<bodies> places_;
  const reduction<word> sum_{0, std::plus{}};
  const reduction<word> fixed_sum_{0, std::plus{}, fold_order::fixed};
  std::deque<std::vector<word>> values_;
  std::deque<Handle> roots_;
  std::deque<partitioned<Handle>> views_;
  std::vector<piece> pieces_;
  bodies where_ = bodies::cpu;
  std::size_t out_ = 0;
  std::size_t what_ = 0;
};

}  // namespace sidus::test
