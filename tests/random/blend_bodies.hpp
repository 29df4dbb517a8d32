#pragma once

#include <stdexcept>
#include <tuple>
#include <utility>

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

/// The same for a batch. Each task's step is its argument. Those that throw differ from the others in this
/// object's bytes, and so must never share their batch.
struct blend_batch_bodies {
  void operator()(cuda_queue& queue, auto out, auto a, auto b, cuda_batch<const step&> steps) const {
    launch(queue, out, a, b, steps, true);
    end(steps.size());
  }
  void operator()(cuda_queue& queue, auto out, auto a, auto b, auto room,
                  cuda_batch<const step&> steps) const {
    launch(queue, room, a, b, steps, false);
    (*this)(queue, out, room, b, steps);
  }
  void operator()(opencl_queue& queue, auto out, auto a, auto b, opencl_batch<const step&> steps) const {
    for (std::size_t i = steps.size(); i-- != 0;) blend_bodies{harmless(steps[i])}(queue, out[i], a[i], b[i]);
    end(steps.size());
  }
  void operator()(opencl_queue& queue, auto out, auto a, auto b, auto room,
                  opencl_batch<const step&> steps) const {
    for (std::size_t i = steps.size(); i-- != 0;)
      blend_bodies{harmless(steps[i])}(queue, out[i], a[i], b[i], room[i]);
    end(steps.size());
  }

  static void launch(cuda_queue& queue, auto out, auto a, auto b, cuda_batch<const step&> steps, bool keeps) {
    const std::size_t count = out[0].size();
    const auto job_of = [&](std::size_t i) {
      return blend_job{out[i].data(), a[i].data(), b[i].data(), count, keeps ? keep_of(steps[i].what) : 0,
                       steps[i].salt};
    };
    blend_batch_on_cuda(queue, steps.on_device(job_of), count);
  }
  static step harmless(step task) {
    task.ending = fate::runs;
    return task;
  }
  void end(std::size_t tasks) const {
    if (tasks > 1) batched_tasks += tasks;
    if (throws) throw std::runtime_error("the program says so");
  }

  bool throws;
};

/// Fits a body for one task to a task whose last argument is only for its batch body.
template <class Body>
auto without_last_argument(const Body& body) {
  return [body](auto&&... given) {
    [&]<std::size_t... Index>(std::index_sequence<Index...> /*kept*/) {
      body(std::get<Index>(std::tie(given...))...);
    }(std::make_index_sequence<sizeof...(given) - 1>{});
  };
}

}  // namespace sidus::test
