#include "cuda_graph.hpp"

#include <algorithm>
#include <vector>

#include "cuda_calls.hpp"

namespace sidus::detail {
namespace {

class cuda_graph final : public captured_work {
 public:
  cuda_graph(cudaGraphExec_t ready, cudaStream_t line) : ready_(ready), line_(line) {}
  ~cuda_graph() override { cudaGraphExecDestroy(ready_); }  // CUDA lets its launches end first.
  cuda_graph(const cuda_graph&) = delete;
  cuda_graph& operator=(const cuda_graph&) = delete;

  void launch() override { check(cudaGraphLaunch(ready_, line_), "cudaGraphLaunch"); }

 private:
  cudaGraphExec_t ready_;
  cudaStream_t line_;
};

bool is_on_device(const void* address) {
  cudaPointerAttributes found{};
  return cudaPointerGetAttributes(&found, address) == cudaSuccess && found.type == cudaMemoryTypeDevice;
}

/// A graph keeps only the address of host memory, which by the next launch may hold anything. The same goes
/// for the argument of a host function, and for the program's events.
bool can_be_repeated(cudaGraphNode_t node, cudaGraphNodeType type) {
  if (type == cudaGraphNodeTypeMemcpy) {
    cudaMemcpy3DParms copy{};
    return cudaGraphMemcpyNodeGetParams(node, &copy) == cudaSuccess && is_on_device(copy.srcPtr.ptr) &&
           is_on_device(copy.dstPtr.ptr);
  }
  return type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemset ||
         type == cudaGraphNodeTypeEmpty || type == cudaGraphNodeTypeMemAlloc ||
         type == cudaGraphNodeTypeMemFree;
}

bool can_be_repeated(cudaGraph_t graph) {
  std::size_t count = 0;
  if (cudaGraphGetNodes(graph, nullptr, &count) != cudaSuccess) return false;
  std::vector<cudaGraphNode_t> nodes(count);
  if (count != 0 && cudaGraphGetNodes(graph, nodes.data(), &count) != cudaSuccess) return false;
  int allocations = 0;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    if (cudaGraphNodeGetType(node, &type) != cudaSuccess || !can_be_repeated(node, type)) return false;
    allocations += (type == cudaGraphNodeTypeMemAlloc ? 1 : 0) - (type == cudaGraphNodeTypeMemFree ? 1 : 0);
  }
  return allocations == 0;
}

}  // namespace

std::unique_ptr<captured_work> capture_graph(cudaStream_t line, const std::function<bool()>& enqueue) {
  // In this mode, a call that waits or allocates spoils the capture only if this thread makes it.
  check(cudaStreamBeginCapture(line, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  const bool is_whole = enqueue();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  const bool is_ready = cudaStreamEndCapture(line, &graph) == cudaSuccess && is_whole &&
                        can_be_repeated(graph) && cudaGraphInstantiate(&ready, graph) == cudaSuccess;
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (is_ready) return std::make_unique<cuda_graph>(ready, line);
  (void)cudaGetLastError();
  return nullptr;
}

}  // namespace sidus::detail
