// An OpenCL kernel that is launched and then fails. What it was to write must not pass for a value.
// usage: opencl_fault in-the-body|later

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <atomic>
#include <cstdio>
#include <string_view>
#include <thread>

#include <sidus/opencl.hpp>

int main(int argc, char** argv) try {
  const bool in_the_body = argc > 1 && std::string_view(argv[1]) == "in-the-body";
  const auto program =
      sidus::opencl_program::from_string("kernel void fill(global int* x) { x[get_global_id(0)] = 7; }");
  sidus::runtime rt({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 1, .opencl_on_cpus = true});
  const auto x = rt.vector<int>("x", 16);
  const auto y = rt.vector<int>("y", 1);
  cl_event awaited = nullptr;
  cl_event barrier = nullptr;  // PoCL aborts when a command fails whose event nobody holds.
  const auto fail = [&] {
    clSetUserEventStatus(awaited, CL_OUT_OF_RESOURCES);
    clReleaseEvent(awaited);
    clReleaseEvent(barrier);
  };
  std::atomic<bool> launched{false};
  const sidus::task fill = rt.submit(
      "fill", write(x), sidus::on_opencl([&](sidus::opencl_queue& queue, sidus::opencl_view<int> cells) {
        // A command fails with an event that it waits for.
        awaited = clCreateUserEvent(queue.context(), nullptr);
        clEnqueueBarrierWithWaitList(queue.native(), 1, &awaited, &barrier);
        queue.launch(program, "fill", cells.size(), cells);
        if (in_the_body) fail();
        launched = true;
      }));
  while (!launched && !fill.done()) std::this_thread::yield();
  // On the device's own thread: PoCL crashes if an event fails while another thread enqueues behind it.
  if (!in_the_body)
    rt.submit("fail", write(y),
              sidus::on_opencl([&](sidus::opencl_queue&, sidus::opencl_view<int>) { fail(); }));
  std::printf("x starts with %d\n", rt.acquire(read(x))[0]);
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 1;
}
