#pragma once

#include <stdexcept>

#include "random/performer.hpp"

namespace sidus::test {

using input = view<const word, 2>;

inline void meet_fate(const step& task) {
  if (task.ending == fate::throws) throw std::runtime_error("the program says so");
}

/// A blend for every processor, with or without scratch.
struct blend_bodies {
  void operator()(view<word, 2> out, input a, input b) const {
    dawdle_if_slow(task);
    blend_matrices(out, a, b, keep_of(task.what), task.salt);
    meet_fate(task);
  }
  void operator()(cuda_queue& queue, view<word, 2> out, input a, input b) const {
    blend_on_cuda(queue, {out.data(), a.data(), b.data(), out.size(), keep_of(task.what), task.salt});
    meet_fate(task);
  }
  void operator()(opencl_queue& queue, auto out, auto a, auto b) const {
    queue.launch(blend_program(), "blend", out.size(), out, a, b, keep_of(task.what), task.salt);
    meet_fate(task);
  }

  void operator()(view<word, 2> out, input a, input b, view<word, 2> room) const {
    blend_matrices(room, a, b, 0, task.salt);
    (*this)(out, room, b);
  }
  void operator()(cuda_queue& queue, view<word, 2> out, input a, input b, view<word, 2> room) const {
    blend_on_cuda(queue, {room.data(), a.data(), b.data(), out.size(), 0, task.salt});
    (*this)(queue, out, input(room), b);
  }
  void operator()(opencl_queue& queue, auto out, auto a, auto b, auto room) const {
    queue.launch(blend_program(), "blend", out.size(), room, a, b, word{0}, task.salt);
    (*this)(queue, out, room, b);
  }

  step task;
};

}  // namespace sidus::test
