#pragma once

// One kernel with a body for every driver, which the tests build their programs from.

#include <cstddef>
#include <cstdint>

#include <sidus/cuda.hpp>
#include <sidus/opencl.hpp>

namespace sidus::test {

using word = std::uint32_t;

/// out = (out * keep + a) * 31 + b * 7 + salt + position, element by element. `keep` is 0 or 1; with 2, the
/// old value is added as it is, which commutes.
struct blend_job {
  word* out;
  const word* a;
  const word* b;
  std::size_t count;
  word keep;
  word salt;
};

SIDUS_DETAIL_ANYWHERE inline word blend_word(const blend_job& job, const word& out, word a, word b,
                                             std::size_t position) {
  return (job.keep == 0 ? 0 : out * (job.keep == 1 ? 31 : 1)) + a * 31 + b * 7 + job.salt +
         static_cast<word>(position);
}

/// The element at a position in packed order.
template <class T, std::size_t Rank>
T& element(const view<T, Rank>& elements, std::size_t position) {
  std::size_t offset = 0;
  for (std::size_t d = 0; d != Rank; position /= elements.extent(d++)) {
    offset += position % elements.extent(d) * elements.stride(d);
  }
  return elements.data()[offset];
}

template <std::size_t Rank>
void blend_on_host(const view<word, Rank>& out, const view<const word, Rank>& a,
                   const view<const word, Rank>& b, word keep, word salt) {
  const blend_job job{nullptr, nullptr, nullptr, out.size(), keep, salt};
  for (std::size_t i = 0; i != job.count; ++i)
    element(out, i) = blend_word(job, element(out, i), element(a, i), element(b, i), i);
}

/// On a real or a simulated device.
void blend_on_cuda(cuda_queue& queue, const blend_job& job);
/// The jobs are in the device's memory, and each has `count` elements.
void blend_batch_on_cuda(cuda_queue& queue, view<const blend_job> jobs, std::size_t count);
const opencl_program& blend_program();

enum class bodies : std::uint8_t { cpu, cuda, opencl, all };

/// Submits a blend to a runtime or a cluster. `out` is any access but a read.
template <class Graph, class Out, class In>
task blend(Graph& graph, bodies where, Out out, In a, In b, word salt, int level = 0) {
  const auto cpu = on_cpu(blend_on_host<Out::rank>);
  const auto cuda = on_cuda([](cuda_queue& queue, auto to, auto x, auto y, word keep, word added) {
    blend_on_cuda(queue, {to.data(), x.data(), y.data(), to.size(), keep, added});
  });
  const auto opencl = on_opencl([](opencl_queue& queue, auto to, auto x, auto y, word keep, word added) {
    queue.launch(blend_program(), "blend", to.size(), to, x, y, keep, added);
  });
  const auto submit = [&](const auto&... code) {
    const word keep = Out::how == detail::mode::write ? 0 : Out::how == detail::mode::read_write ? 1 : 2;
    return graph.submit("blend", out, a, b, arguments(keep, salt), priority(level), code...);
  };
  switch (where) {
    case bodies::cpu: return submit(cpu);
    case bodies::cuda: return submit(cuda);
    case bodies::opencl: return submit(opencl);
    default: return submit(cpu, cuda, opencl);
  }
}

}  // namespace sidus::test
