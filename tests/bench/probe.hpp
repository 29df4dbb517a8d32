#pragma once

// Timing and checking shared by the benchmarks.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

#include <sidus/sidus.hpp>

namespace probe {

inline void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: check failed\n", where.file_name(), where.line());
  std::_Exit(1);
}

/// In seconds.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  a = (a ^ b) * 0x9E3779B97F4A7C15U + 1;
  return a ^ (a >> 29);
}

class command_line {
 public:
  command_line(int argc, char** argv) : words_(argv, static_cast<std::size_t>(argc)) {}
  [[nodiscard]] const char* name() const { return words_.size() > 1 ? words_[1] : ""; }
  /// A "raw-" benchmark does the same work with no runtime started: it is the floor.
  [[nodiscard]] bool raw() const { return std::string_view(name()).starts_with("raw-"); }
  [[nodiscard]] std::string_view what() const { return std::string_view(name()).substr(raw() ? 4 : 0); }
  [[nodiscard]] long number(std::size_t index, long fallback) const {
    return words_.size() > index + 2 ? std::strtol(words_[index + 2], nullptr, 10) : fallback;
  }

 private:
  std::span<char*> words_;
};

/// A recorded stencil has an even number of steps, and is timed after some rounds.
constexpr long steps_in_round = 2, warm_up_rounds = 50;

/// Two rows of a periodic one-dimensional stencil, with each cell on cache lines of its own.
template <class Handle>
class stencil_grid {
 public:
  struct alignas(128) cell {
    std::uint64_t got;
    std::uint64_t want;
    Handle handle;
  };

  /// `make(value, column)` gives a cell its handle.
  template <class Make>
  stencil_grid(int width, Make make) : width_(width), cells_(2 * static_cast<std::size_t>(width)) {
    for (int index = 0; cell & each : cells_) {
      each.got = each.want = static_cast<std::uint64_t>(index);
      each.handle = make(each.got, index++ % width);
    }
  }

  /// Calls `visit(new cell, left, middle, right)` for every cell of every step.
  template <class Visit>
  void sweep(long steps, Visit visit) {
    for (long step = 0; step != steps; ++step) {
      cell* old_row = cells_.data() + step % 2 * width_;
      cell* new_row = cells_.data() + (step + 1) % 2 * width_;
      for (int i = 0; i != width_; ++i) {
        visit(new_row[i], old_row[(i + width_ - 1) % width_], old_row[i], old_row[(i + 1) % width_]);
      }
    }
  }

  [[nodiscard]] std::uint64_t value(long steps, int column) const {
    return cells_[static_cast<std::size_t>(steps % 2 * width_ + column)].got;
  }

  /// Ends the handles, and compares the columns that `mine` accepts with a sequential run.
  template <class Mine>
  void verify(long steps, Mine mine) {
    sweep(steps, [](cell& out, cell& left, cell& middle, cell& right) {
      out.want = mix(mix(left.want, middle.want), right.want);
    });
    for (int index = 0; cell & each : cells_) {
      each.handle = {};
      check(!mine(index++ % width_) || each.got == each.want);
    }
  }

 private:
  int width_;
  std::vector<cell> cells_;
};

}  // namespace probe
