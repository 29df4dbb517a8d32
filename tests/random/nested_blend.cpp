#include "random/nested_blend.hpp"

#include <memory>
#include <vector>

#include <sidus/sidus.hpp>

#include "random/blend_bodies.hpp"

namespace sidus::test {
namespace {

/// A blend whose inputs have been copied, since they may be its output too.
struct staged_blend {
  /// `part` is some columns of the output, of which `offset` is the first.
  void columns(const view<word, 2>& part, std::size_t offset, std::size_t begin, std::size_t end) const {
    const blend_job job{nullptr, nullptr, nullptr, 0, keep_of(task.what), task.salt};
    for (std::size_t column = begin; column != end; ++column) {
      for (std::size_t row = 0, at = (offset + column) * part.rows(); row != part.rows(); ++row, ++at)
        part(row, column) = blend_word(job, part(row, column), a[at], b[at], at);
    }
  }

  step task;
  std::vector<word> a, b;
};

void blend_by_calls(runtime& local, const staged_blend& job, const view<word, 2>& out, std::size_t begin,
                    std::size_t end) {
  if (end - begin < 2) return job.columns(out, 0, begin, end);
  const std::size_t middle = begin + (end - begin) / 2;
  const auto left = local.spawn("left", [&] { blend_by_calls(local, job, out, begin, middle); });
  blend_by_calls(local, job, out, middle, end);
  left.wait();
}

template <class Data, class... Parts>
future<void> spawn_writer(runtime& local, const step& task, const Data& out, const Parts&... parts) {
  return task.what == action::write ? local.spawn("child", write(out), parts...)
                                    : local.spawn("child", read_write(out), parts...);
}

/// Halves the columns down to one, and waits at some of the levels.
void blend_by_pieces(runtime& local, const std::shared_ptr<const staged_blend>& job,
                     const view<word, 2>& part, std::size_t offset) {
  if (part.columns() == 1) {
    job->columns(part, offset, 0, 1);
    if (offset == 0) meet_fate(job->task);
    return;
  }
  const auto halves = partition(part, split::blocks(1, 2));
  std::vector<future<void>> children;
  for (std::size_t start = offset; const auto& half : halves) {
    children.push_back(spawn_writer(local, job->task, half, [&local, job, start](view<word, 2> own) {
      blend_by_pieces(local, job, own, start);
    }));
    start += half.extent(1);
  }
  if ((job->task.salt / 17 + part.columns()) % 2 != 0) return;
  for (const future<void>& each : children) each.wait();
}

void blend_by_futures(runtime& local, const step& task, const view<word, 2>& out, const input& a,
                      const input& b) {
  const auto first = local.spawn("first", read(a), packed);
  const auto second = local.spawn("second", [copy = packed(b)] { return copy; });
  spawn_writer(local, task, out, read(first), read(second),
               [task](view<word, 2> own, const std::vector<word>& x, const std::vector<word>& y) {
                 staged_blend{task, x, y}.columns(own, 0, 0, own.columns());
                 meet_fate(task);
               });
}

void blend_by_child(runtime& local, const step& task, const view<word, 2>& out, const input& a,
                    const input& b) {
  const blend_bodies body{task};
  const future<void> child =
      local.workers(processor::cuda) != 0
          ? spawn_writer(local, task, out, read(a), read(b), on_cuda(body))
          : spawn_writer(local, task, out, read(a), read(b), on_cpu(body), on_opencl(body));
  if (task.salt / 17 % 2 == 0) child.wait();
}

}  // namespace

void blend_nested(runtime& local, const step& task, view<word, 2> out, view<const word, 2> a,
                  view<const word, 2> b) {
  const nesting style = nesting_of(task);
  if (style == nesting::none) return blend_bodies{task}(out, a, b);
  if (style == nesting::child) return blend_by_child(local, task, out, a, b);
  if (style == nesting::futures) return blend_by_futures(local, task, out, a, b);

  const auto job = std::make_shared<const staged_blend>(staged_blend{task, packed(a), packed(b)});
  if (style == nesting::pieces) return blend_by_pieces(local, job, out, 0);
  if (style == nesting::calls) {
    blend_by_calls(local, *job, out, 0, out.columns());
  } else {
    parallel_for(local, "columns", 0, out.columns(),
                 [&](std::size_t begin, std::size_t end) { job->columns(out, 0, begin, end); });
  }
  meet_fate(task);
}

}  // namespace sidus::test
