#include "trace/recorder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "base/diagnostics.hpp"
#include "driver/device_kinds.hpp"
#include "graph/ordering.hpp"
#include "trace/tally.hpp"

namespace sidus::detail {
namespace {

using record_kind = trace_format::kind;

std::atomic<std::uint64_t> last_recorder{0};

/// The recorder that this thread used last, and its log there.
struct recent_log {
  std::uint64_t recorder = 0;
  void* log = nullptr;
};
constinit thread_local recent_log this_threads_log;

std::string name_of_this_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Names sort by the time of their start.
std::string trace_file_stem(std::uint64_t serial) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
  std::string host = name_of_this_host();
  std::ranges::replace(host, '/', '_');
  return fmt::format("{}-{}-{}-{}", date.data(), host, getpid(), serial);
}

template <class Value>
std::uint64_t as_field(Value value) {
  return static_cast<std::uint64_t>(value);
}

std::uint64_t as_field(nanoseconds length) { return as_field(std::max(length, nanoseconds(0)).count()); }

std::uint64_t as_field(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle) / cache_line; }

}  // namespace

struct recorder::thread_log {
  /// What a slot stands for until it is given to another site. Programs may make up a name for every task, so
  /// the number of slots is fixed.
  struct site {
    const char* file = nullptr;
    std::uint32_t line = 0;
    std::uint8_t processors = 0;
    bool is_programs = false;
    std::string name;
  };

  thread_log(trace_file& file, std::uint32_t number) : events(file, number) {}

  std::uint64_t slot_for(node& fresh) {
    const std::string_view name = fresh.name();
    const char* file = fresh.where.file_name();
    const std::uint32_t line = fresh.where.line();
    std::uint32_t hash = line;
    for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
    const std::uint64_t slot = hash % trace_format::site_slots;
    site& known = sites[slot];
    if (known.file != file || known.line != line || known.processors != fresh.processors ||
        known.is_programs != is_programs_task(fresh) || known.name != name) [[unlikely]] {
      known = {file, line, fresh.processors, is_programs_task(fresh), std::string(name)};
      std::string_view base = file;
      base.remove_prefix(base.rfind('/') + 1);
      events.write(record_kind::site, slot, as_field(known.is_programs), as_field(fresh.processors),
                   as_field(line), base, name);
    }
    return slot;
  }

  template <class... Origin>
  void write_message(record_kind what, const message_note& message, const Origin&... origin) {
    events.write(what, clock::now(), as_field(message.id.cluster), as_field(message.id.peer),
                 message.id.number, message.bytes, as_field(message.tag.has_value()),
                 trace_format::fold_sign(message.tag.value_or(0)), message.name, origin...);
  }

  alignas(cache_line) trace_stream events;
  int waits = 0;
  std::array<site, trace_format::site_slots> sites;
};

recorder::recorder(const std::string& directory)
    : serial_(++last_recorder), file_(directory, trace_file_stem(serial_)) {
  const std::string host = name_of_this_host();
  description_.write(record_kind::process, clock::now(),
                     as_field(nanoseconds(std::chrono::system_clock::now().time_since_epoch())),
                     as_field(getpid()), serial_, std::string_view(host),
                     std::string_view(program_invocation_short_name));
}

recorder::~recorder() = default;

inline recorder::thread_log& recorder::mine() {
  return this_threads_log.recorder == serial_ ? *static_cast<thread_log*>(this_threads_log.log) : enrol();
}

recorder::thread_log& recorder::enrol() try {
  // A new thread that gets an ended one's storage goes on with its stream, so brief threads do not pile up.
  const std::lock_guard held(lock_);
  std::unique_ptr<thread_log>& log = logs_[&this_threads_log];
  if (!log) log = std::make_unique<thread_log>(file_, static_cast<std::uint32_t>(logs_.size()));
  this_threads_log = {serial_, log.get()};
  return *log;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void recorder::describe_workers(int cpu_workers) {
  const std::lock_guard held(lock_);
  description_.write(record_kind::workers, as_field(cpu_workers));
}

void recorder::describe_memory(memory_id memory, processor kind, std::size_t budget, std::string_view name) {
  const std::lock_guard held(lock_);
  description_.write(record_kind::memory, as_field(memory), as_field(about_kind(kind).trace_number),
                     as_field(budget < trace_format::amount_limit ? budget : 0), name);
}

std::uint32_t recorder::joined(std::uint64_t identity, int rank, int size, int rank_in_job) {
  const std::lock_guard held(lock_);
  description_.write(record_kind::cluster, identity, as_field(rank), as_field(size), as_field(rank_in_job));
  return clusters_++;
}

void recorder::met(std::uint32_t cluster, std::uint32_t series, clock::time_point entered) {
  const clock::time_point left = clock::now();
  const std::lock_guard held(lock_);
  description_.write(record_kind::meeting, as_field(cluster), as_field(series),
                     as_field(entered.time_since_epoch()), as_field(left.time_since_epoch()));
}

void recorder::ended(std::uint64_t tasks) {
  const std::lock_guard held(lock_);
  description_.write(record_kind::end, clock::now(), tasks);
}

void recorder::submitted(node& fresh) {
  thread_log& log = mine();
  const std::uint64_t slot = log.slot_for(fresh);
  log.events.write(record_kind::submitted, clock::now(), ref_to(fresh), slot);
}

void recorder::ordered(task_ref earlier, task_ref later) noexcept {
  mine().events.write(record_kind::edge, later, earlier);
}

void recorder::began(node& task, std::size_t worker) {
  // Without a worker, one of the engine's own tasks runs on whichever thread made it ready.
  if (task.processors != 0)
    mine().events.write(record_kind::began, clock::now(), ref_to(task), as_field(worker));
}

void recorder::suspended(node& task) {
  mine().events.write(record_kind::suspended, clock::now(), ref_to(task));
}

void recorder::resumed(node& task, task_ref cause) {
  const task_ref self = ref_to(task);
  mine().events.write(record_kind::resumed, clock::now(), self, cause.block != nullptr ? cause : self);
}

void recorder::issued(node& task, memory_id device, std::size_t stream) {
  mine().events.write(record_kind::issued, clock::now(), ref_to(task), as_field(device), as_field(stream));
}

void recorder::ran(task_ref task, time_span when) {
  const clock::time_point now = clock::now();
  mine().events.write(record_kind::ran, now, as_field(now - when.end), as_field(when.end - when.begin), task);
}

void recorder::finished(node& task) {
  mine().events.write(task.failed ? record_kind::failed : record_kind::finished, clock::now(), ref_to(task));
}

void recorder::copied(const copy_note& copy, time_span when) {
  const clock::time_point now = clock::now();
  mine().events.write(record_kind::copied, now, as_field(now - when.end), as_field(when.end - when.begin),
                      as_field(copy.from), as_field(copy.to), as_field(copy.bytes), as_field(copy.handle),
                      std::string_view(copy.name));
}

void recorder::evicted(memory_id memory, const void* handle, bool is_gone) {
  mine().events.write(record_kind::evicted, clock::now(), as_field(memory), as_field(handle),
                      as_field(is_gone));
}

void recorder::charged(memory_id memory, std::size_t bytes) {
  if (bytes == 0) return;
  mine().events.write(record_kind::charged, clock::now(), as_field(memory),
                      trace_format::fold_sign(static_cast<std::int64_t>(bytes)));
}

void recorder::sent(const message_note& message, node& send) {
  mine().write_message(record_kind::sent, message, ref_to(send));
}

void recorder::relayed(const message_note& message, message_id came_as) {
  mine().write_message(record_kind::relayed, message, as_field(came_as.peer), came_as.number);
}

void recorder::arrived(message_id message, node* receive) {
  const auto write = [&](record_kind what, const auto&... more) {
    mine().events.write(what, clock::now(), as_field(message.cluster), as_field(message.peer), message.number,
                        more...);
  };
  receive != nullptr ? write(record_kind::delivered, ref_to(*receive)) : write(record_kind::arrived);
}

void recorder::begin_wait(bool for_other_ranks) {
  thread_log& log = mine();
  if (log.waits++ == 0) log.events.write(record_kind::waiting, clock::now(), as_field(for_other_ranks));
}

void recorder::end_wait() {
  thread_log& log = mine();
  if (--log.waits == 0) log.events.write(record_kind::woken, clock::now());
}

}  // namespace sidus::detail
