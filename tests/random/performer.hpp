#pragma once

// Carries out a program's steps through one of the APIs.

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include <sidus/runtime.hpp>

#include "random/program.hpp"

namespace sidus::test {

class performer {
 public:
  virtual ~performer() = default;

  /// `memory` is empty unless this rank lends it.
  virtual void create(std::size_t root, view<word, 2> memory) = 0;
  virtual void end(std::size_t root) = 0;
  virtual void partition(std::size_t root) = 0;
  virtual void unpartition(std::size_t root) = 0;

  /// Any step that does not wait.
  virtual void submit(const step& next) = 0;
  /// Takes the steps for each round of the loop, in C++ by recording them. Returns how many tasks were in
  /// graphs.
  virtual std::size_t repeat(const step& loop, std::span<const step> round) {
    for (std::size_t done = 0; done != loop.rounds; ++done) {
      for (const step& each : round) submit(each);
    }
    return 0;
  }
  /// Both throw `task_error`. One acquire is held at a time.
  [[nodiscard]] virtual view<word, 2> acquire(const step& next) = 0;
  virtual void wait() = 0;
  virtual void let_go() = 0;
};

[[nodiscard]] std::unique_ptr<performer> cpp_performer(const program& whole, runtime& local);
[[nodiscard]] std::unique_ptr<performer> c_performer(const program& whole, runtime& local);

[[nodiscard]] std::vector<word> packed(const view<const word, 2>& elements);
/// How many tasks have shared a batch with others.
inline std::atomic<std::size_t> batched_tasks{0};

/// A blend on the host, of at most as many elements as its inputs have.
void blend_matrices(const view<word, 2>& out, const view<const word, 2>& a, const view<const word, 2>& b,
                    word keep, word salt);
void fill_matrix(const view<word, 2>& out, word salt);
/// For a body.
void dawdle_if_slow(const step& task);
/// The task that writes a step's temporary.
[[nodiscard]] inline step writer_of_temporary(const step& whole) {
  return {.what = action::write,
          .out = whole.out,
          .a = whole.a,
          .b = whole.b,
          .salt = whole.salt,
          .where = whole.where,
          .priority = whole.priority};
}

}  // namespace sidus::test
