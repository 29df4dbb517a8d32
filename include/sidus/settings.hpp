#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sidus {

class scheduling_policy;

/// The kinds of processor that a task may have a body for.
enum class processor : std::uint8_t { cpu, cuda, opencl };

/// How to start a runtime. A field left empty comes from the environment (`SIDUS_` and the field's name in
/// capitals), and failing that from the machine.
struct settings {
  /// CPU worker threads. Default: this rank's cores, less one for each device.
  std::optional<int> cpu_workers{};
  /// The most CUDA devices to use; 0 switches CUDA off. Default: this rank's share.
  std::optional<int> cuda_devices{};
  /// The most OpenCL devices to use, GPUs first; 0 switches OpenCL off. Default: this rank's share.
  std::optional<int> opencl_devices{};
  /// Whether OpenCL devices that are really the host's CPU, such as PoCL's, count. Default: no.
  std::optional<bool> opencl_on_cpus{};
  /// Compute streams on each device, from 1 to 16. Default: 4.
  std::optional<int> device_streams{};
  /// Whether each worker is bound to its share of the cores. Default: yes.
  std::optional<bool> bind_workers{};

  /// The most bytes of host memory that Sidus allocates for handles. Default: this rank's share.
  std::optional<std::size_t> host_memory{};
  /// The same for each device of a kind, in order; the last figure holds for the rest.
  std::optional<std::vector<std::size_t>> cuda_memory{};
  std::optional<std::vector<std::size_t>> opencl_memory{};
  /// Where values go when host memory is full. Default: nowhere.
  std::optional<std::string> disk_directory{};
  /// The most bytes to keep there. Default: no limit.
  std::optional<std::size_t> disk_space{};
  /// Whether a busy device fetches the inputs of the tasks in its queue. Default: yes.
  std::optional<bool> prefetch{};

  /// "default", "eager", "priority", "work_stealing" or "earliest_finish".
  std::optional<std::string> policy{};
  /// The program's own policy, from <sidus/policy.hpp>, which takes the place of `policy`.
  std::shared_ptr<scheduling_policy> own_policy{};
  /// The seconds of delay that saving one joule is worth. Default: 0.
  std::optional<double> energy_weight{};
  /// Whether performance models are loaded at the start and stored at the end. Default: yes.
  std::optional<bool> store_models{};
  /// Where they are stored. Default: `sidus` in the user's cache directory.
  std::optional<std::string> model_directory{};

  /// A value that this many other ranks are waiting for goes down a tree; 0 switches trees off. Default: 4.
  std::optional<int> tree_readers{};
  /// Whether CUDA buffers are handed straight to MPI, which must be able to take them. Default: no.
  std::optional<bool> cuda_aware_mpi{};

  /// The seconds that a wait may see nothing run or end before it says why; 0 switches that off. Default: 60.
  std::optional<double> stall_timeout{};
  /// What follows: "wait" or "abort". Default: "wait".
  std::optional<std::string> on_stall{};
  /// Whether to look for the program's own mistakes, at a cost in speed. Default: no.
  std::optional<bool> check{};
  /// A seed by which ready tasks are delayed and reordered; 0 switches that off. Default: 0.
  std::optional<int> shuffle{};

  /// A directory in which to record a trace. Default: none.
  std::optional<std::string> trace{};
  /// Whether a short summary is printed at the end. Default: no.
  std::optional<bool> stats{};
  /// Whether a long run shows how far it has got. Default: no.
  std::optional<bool> progress{};

  /// A submission waits while this many tasks are unfinished; 0 means no limit. Default: a thread that is
  /// far ahead waits, but only while tasks are finishing.
  std::optional<int> pending_tasks{};

  /// Whether the bodies of each CUDA stream are called on a thread of its own. Default: C++ bodies are, while
  /// they are slow to return, others are waiting, and a core is idle.
  std::optional<bool> stream_threads{};
  /// Whether two GPUs that can reach each other copy directly, and not through the host. Default: yes.
  std::optional<bool> peer_copies{};
  /// The thread level to ask for if Sidus starts MPI: "multiple", "serialized" or "funneled". Default:
  /// "multiple".
  std::optional<std::string> mpi_thread_level{};
  /// Promises that every ASYNC function of a C program uses its data only in its worker's stream, so that it
  /// may be called before its inputs are ready. Default: no.
  std::optional<bool> async_run_ahead{};
  /// Whether ranks on one host copy large values straight from each other's memories, where the system allows
  /// that, and not through MPI. Default: yes.
  std::optional<bool> same_host_copies{};
};

}  // namespace sidus
