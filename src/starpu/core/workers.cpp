// The table of workers, and running functions on them.

#include "starpu/core/workers.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "device/stream_thread.hpp"

namespace sidus::detail::capi {

constinit thread_local calling_context calling;

namespace {

struct visit {
  static void run(void* closure, void* queue, const binding* const* /*bindings*/) {
    auto* line = static_cast<stream*>(queue);
    const on_stream as_worker(line);
    static_cast<visit*>(closure)->function();
    if (line != nullptr) line->drain();
  }

  static constexpr operation_type describe() {
    operation_type type = describe_closure<visit>();
    type.bodies[0] = type.bodies[1] = type.bodies[2] = &run;
    type.origin = node_origin::c_program;
    return type;
  }

  std::function<void()> function;
};
constexpr operation_type visit_type = visit::describe();

task send_visit(int id, const char* name, std::function<void()> function, int priority, bool counts = true) {
  session& now = current();
  const processor kind = worker_at(id).engine_worker.kind;
  const worker_choice alone = worker_choice_of(now, worker_set().set(static_cast<std::size_t>(id)));
  visit closure{std::move(function)};
  const linked_node linked = now.runtime->submissions().link(
      {label(name, nowhere), &visit_type, &closure, {}, priority, {.group = alone.members}}, bit(kind));
  set_streams(linked.self, alone.streams);
  if (!counts) linked.self.uncounted = true;
  return now.runtime->flow().launch(linked);
}

/// Never destroyed, since programs ask about their workers from exit handlers.
std::vector<worker_entry>& last_workers() {
  static auto& workers = *new std::vector<worker_entry>;
  return workers;
}

void add_worker(session& fresh, worker_entry entry) {
  if (fresh.workers.size() == STARPU_NMAXWORKERS)
    refuse("starpu_init", fmt::format("the C API allows at most {} workers", STARPU_NMAXWORKERS));
  fresh.everyone.set(fresh.workers.size());
  fresh.of_kind[static_cast<std::size_t>(entry.engine_worker.kind)].set(fresh.workers.size());
  fresh.workers.push_back(std::move(entry));
}

}  // namespace

on_stream::on_stream(stream* line) {
  calling.on_host = line == nullptr;
  if (line == nullptr) return;
  calling.stream_index = 0;
  const int first_worker = starpu_worker_get_id() - static_cast<int>(own_stream_index);
  for (const worker_entry* each = &worker_at(first_worker); each->line != line; ++each)
    ++calling.stream_index;
}

void list_workers(session& fresh) {
  engine& runtime = *fresh.runtime;
  if (runtime.workers().count(processor::cuda) > STARPU_MAXCUDADEVS ||
      runtime.workers().count(processor::opencl) > STARPU_MAXOPENCLDEVS)
    throw error(fmt::format("the C API allows at most {} CUDA and {} OpenCL devices", STARPU_MAXCUDADEVS,
                            STARPU_MAXOPENCLDEVS));
  unsigned node = 1;
  for (const processor kind : {processor::cuda, processor::opencl}) {
    const bool is_cuda = kind == processor::cuda;
    int& streams = fresh.streams[static_cast<std::size_t>(kind)];
    fresh.first_worker[static_cast<std::size_t>(kind)] = static_cast<int>(fresh.workers.size());
    for (int index = 0; index != runtime.workers().count(kind); ++index, ++node) {
      device_worker& device = runtime.workers().device_at(static_cast<memory_id>(node));
      const device_info& about = device.device().info;
      const int devid = about.ordinal >= 0 ? about.ordinal : index;
      streams = std::min(streams, static_cast<int>(device.compute_streams()));
      for (unsigned stream_index = 0; stream_index != static_cast<unsigned>(streams); ++stream_index) {
        stream& line = device.compute_stream(stream_index);
        add_worker(fresh, {is_cuda ? STARPU_CUDA_WORKER : STARPU_OPENCL_WORKER,
                           {kind, index},
                           stream_index,
                           node,
                           devid,
                           is_cuda ? fmt::format("CUDA {}.{} ({})", devid, stream_index, about.product)
                                   : fmt::format("OpenCL {} ({})", devid, about.product),
                           &device.device(),
                           &line,
                           line.body_queue()});
      }
    }
  }
  fresh.first_worker[0] = static_cast<int>(fresh.workers.size());
  for (int index = 0; index != runtime.workers().count(processor::cpu); ++index) {
    add_worker(fresh, {STARPU_CPU_WORKER,
                       {processor::cpu, index},
                       0,
                       0,
                       index,
                       fmt::format("CPU {}", index),
                       nullptr,
                       nullptr,
                       nullptr});
  }
  fresh.memory_nodes = static_cast<unsigned>(runtime.counts().memories().size());
  last_workers() = fresh.workers;
}

std::span<const worker_entry> known_workers() { return last_workers(); }

std::vector<int> ids_in(const worker_set& workers) {
  std::vector<int> ids;
  for (std::size_t id = 0, count = workers.count(); ids.size() != count; ++id) {
    if (workers[id]) ids.push_back(static_cast<int>(id));
  }
  return ids;
}

worker_set set_of(std::span<const int> workers) {
  worker_set all;
  for (const int each : workers) all.set(static_cast<std::size_t>(each));
  return all;
}

std::size_t first_in(const worker_set& workers) {
  std::size_t id = 0;
  while (!workers[id]) ++id;
  return id;
}

const worker_entry& worker_at(int id, const char* function) {
  const std::vector<worker_entry>& workers = current(function).workers;
  if (id < 0 || static_cast<std::size_t>(id) >= workers.size())
    refuse(function, fmt::format("there is no worker {}; they are 0 to {}", id, workers.size() - 1));
  return workers[static_cast<std::size_t>(id)];
}

worker_index engine_index_of(int worker) {
  const session& now = *running;
  if (worker >= now.first_worker[0]) return static_cast<worker_index>(worker - now.first_worker[0]);
  return now.workers.size() - static_cast<std::size_t>(now.first_worker[0]) + worker_at(worker).node - 1;
}

std::pair<int, int> workers_of_engine(worker_index index) {
  const session& now = *running;
  const std::size_t own = static_cast<std::size_t>(now.first_worker[0]) + index;
  if (own < now.workers.size()) return {static_cast<int>(own), static_cast<int>(own) + 1};
  const auto [first, last] =
      std::ranges::equal_range(std::span(now.workers).first(own - index),
                               static_cast<unsigned>(own - now.workers.size() + 1), {}, &worker_entry::node);
  const auto id = static_cast<int>(&*first - now.workers.data());
  return {id, id + static_cast<int>(last - first)};
}

worker_choice worker_choice_of(session& now, const worker_set& workers) {
  team_registry& teams = now.runtime->scheduling().teams();
  if (workers == now.everyone) return {&teams.everyone(), now.all_streams()};
  std::vector<worker> members;
  // One set of streams serves all the devices, so it has those that all of them offer.
  std::array<unsigned, STARPU_MAXNODES> streams_on{};
  for (std::size_t id = 0; id != now.workers.size(); ++id) {
    if (workers[id]) streams_on[now.workers[id].node] |= 1U << now.workers[id].stream_index;
  }
  unsigned cuda_streams = now.all_streams().streams_on(processor::cuda);
  for (std::size_t id = 0; id != now.workers.size(); ++id) {
    const worker_entry& each = now.workers[id];
    if (!workers[id] || (!members.empty() && members.back() == each.engine_worker)) continue;
    if (each.type == STARPU_CUDA_WORKER && (cuda_streams & streams_on[each.node]) == 0) continue;
    if (each.type == STARPU_CUDA_WORKER) cuda_streams &= streams_on[each.node];
    members.push_back(each.engine_worker);
  }
  std::ranges::sort(members);
  return {&teams.unnamed(members), {.streams = {static_cast<std::uint16_t>(cuda_streams), 1}}};
}

void run_on_worker(int id, std::function<void()> function, int priority) {
  guarded([&] { send_visit(id, "on worker", std::move(function), priority); });
}

void run_uncounted_on_worker(int id, std::function<void()> function, int priority) {
  guarded([&] { send_visit(id, "hooks", std::move(function), priority, false); });
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_worker_get_id() {
  const std::optional<sidus::worker> engine_worker = sidus::detail::current_worker;
  if (!engine_worker || running == nullptr) return -1;
  // It may be a worker of another runtime.
  if (sidus::detail::this_thread.home_runtime != 0 && running->runtime->waits().may_wait()) return -1;
  const auto kind = static_cast<std::size_t>(engine_worker->kind);
  return running->first_worker[kind] + engine_worker->index * running->streams[kind] +
         static_cast<int>(calling.stream_index != 0 ? calling.stream_index : sidus::detail::own_stream_index);
}

unsigned starpu_worker_get_id_check() {
  const int id = starpu_worker_get_id();
  if (id < 0) refuse(__func__, "this thread is not a worker");
  return static_cast<unsigned>(id);
}

void starpu_worker_wait_for_initialisation() {
  if (!sidus::detail::this_thread.inside_runtime && starpu_is_initialized() != 0) starpu_wait_initialized();
}

unsigned starpu_worker_get_local_memory_node() {
  const int id = calling.on_host ? -1 : starpu_worker_get_id();
  return id >= 0 ? worker_at(id).node : STARPU_MAIN_RAM;
}

void starpu_execute_on_specific_workers(void (*function)(void*), void* argument, unsigned count,
                                        unsigned* workers, const char* name) {
  require_may_block();
  guarded([&] {
    std::vector<sidus::task> visits;
    visits.reserve(count);
    for (const unsigned id : std::span(workers, count)) {
      visits.push_back(send_visit(
          static_cast<int>(id), name != nullptr ? name : "on each worker", [=] { function(argument); }, 0));
    }
    const sidus::detail::watched_wait watched(current().runtime->stalls(), "starpu_execute_on_each_worker");
    for (const sidus::task& each : visits) running->runtime->waits().for_task(sidus::detail::ref_of(each));
  });
}

void starpu_execute_on_each_worker_ex(void (*function)(void*), void* argument, uint32_t where,
                                      const char* name) {
  std::vector<unsigned> chosen;
  for (unsigned id = 0; const worker_entry& each : current().workers) {
    if ((where & STARPU_WORKER_TO_MASK(each.type)) != 0) chosen.push_back(id);
    ++id;
  }
  starpu_execute_on_specific_workers(function, argument, static_cast<unsigned>(chosen.size()), chosen.data(),
                                     name);
}

void starpu_execute_on_each_worker(void (*function)(void*), void* argument, uint32_t where) {
  starpu_execute_on_each_worker_ex(function, argument, where, nullptr);
}
