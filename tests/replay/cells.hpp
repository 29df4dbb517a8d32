#pragma once

// A ring of one-word cells, each of which is blended with its neighbours, and the same without a runtime.

#include <vector>

#include "support/blend.hpp"

namespace sidus::test {

/// Two steps, so that the values end where they began: `cells` has twice `width`.
template <class Step>
void for_each_cell_step(std::size_t width, Step step) {
  for (const std::size_t from : {std::size_t{0}, width}) {
    for (std::size_t cell = 0; cell != width; ++cell) {
      step(width - from + cell, from + (cell + width - 1) % width, from + (cell + 1) % width,
           static_cast<word>(cell));
    }
  }
}

inline std::vector<word> cells_after(std::size_t width, std::size_t rounds) {
  std::vector<word> cells(2 * width, 1);
  for (std::size_t round = 0; round != rounds; ++round) {
    for_each_cell_step(width, [&](std::size_t out, std::size_t left, std::size_t right, word salt) {
      cells[out] =
          blend_word({.out = nullptr, .a = nullptr, .b = nullptr, .count = 1, .keep = 1, .salt = salt},
                     cells[out], cells[left], cells[right], 0);
    });
  }
  return cells;
}

template <class Graph, class Handles>
void submit_cell_round(Graph& graph, const Handles& cells, bodies where) {
  for_each_cell_step(cells.size() / 2, [&](std::size_t out, std::size_t left, std::size_t right, word salt) {
    blend(graph, where, read_write(cells[out]), read(cells[left]), read(cells[right]), salt);
  });
}

struct cell_ring {
  cell_ring(runtime& rt, std::size_t width) : values(2 * width, 1) {
    for (word& each : values) cells.push_back(rt.vector("cell", &each, 1));
  }
  std::vector<word> values;
  std::vector<handle<word, 1>> cells;
};

}  // namespace sidus::test
