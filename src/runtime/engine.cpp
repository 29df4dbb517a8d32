#include "runtime/engine.hpp"

#include <fmt/core.h>

#include <exception>

#include "base/diagnostics.hpp"
#include "base/retained_memory.hpp"
#include "base/settings.hpp"
#include "driver/device_kinds.hpp"
#include "machine/binding.hpp"
#include "machine/topology.hpp"
#include "replay/recording_registry.hpp"
#include "runtime/budgets.hpp"
#include "runtime/engine_directory.hpp"
#include "sched/patience.hpp"

namespace sidus::detail {
namespace {

stream_threading threading_of(const settings& wanted, processor kind) {
  if (!about_kind(kind).has_thread_safe_bodies || wanted.stream_threads == false)
    return stream_threading::never;
  return wanted.stream_threads ? stream_threading::always : stream_threading::if_slow;
}

bool is_engine_running(std::uint64_t serial) { return find_engine(serial) != nullptr; }

}  // namespace

std::shared_ptr<engine> engine::start(const settings& given, const driver_set& drivers,
                                      const start_hooks& hooks) {
  warn_of_unknown_variables();
  settings wanted = with_environment(given);
  if (hooks.change_settings) hooks.change_settings(wanted);
  const machine_view machine = look_at_machine();
  hardware found = find_hardware(wanted, machine.share, drivers);
  if (hooks.choose_devices) hooks.choose_devices(found);
  std::vector<std::vector<std::string>> identities;
  identities.reserve(found.accelerators.size());
  for (const auto& device : found.accelerators) identities.push_back(device->info.identities);
  core_plan plan = plan_threads(machine, identities, wanted.cpu_workers, wanted.bind_workers.value_or(true));
  if (hooks.change_plan) hooks.change_plan(plan);
  auto cores = std::make_unique<core_claim>(plan);
  auto started = std::make_shared<engine>(wanted, std::move(found), plan);
  list_engine(started, std::move(cores));
  return started;
}

engine::engine(const settings& wanted, hardware found, const core_plan& plan)
    : settings_(wanted),
      plan_(plan),
      hardware_(std::move(found)),
      trace_(wanted.trace ? std::make_unique<recorder>(*wanted.trace) : nullptr),
      checker_(wanted.check.value_or(false) ? std::make_unique<checker>() : nullptr),
      stalls_(threads_, wanted),
      host_(*hardware_.cpu, host_budget(wanted), trace()),
      pager_(start_paging(wanted, host_, failures_)),
      values_(host_, pager_.get(), failures_),
      room_(threads_),
      parking_(plan.workers.size()),
      progress_(parking_, room_),
      workers_(plan.workers.size(), hardware_.reasons),
      scopes_(this, threads_),
      executor_({threads_, scheduler_, room_, trace(), workers_, values_, failures_, admission_, factory_,
                 scopes_, subtasks_, builder_, calls_},
                wanted),
      scheduler_(wanted, {executor_, room_, parking_, progress_, failures_}, hardware_.cpu->info, plan),
      admission_({host_, values_, workers_, scopes_, held_accesses_, events_, room_, scheduler_, executor_}),
      builder_(threads_, admission_, wanted, scheduler_.allows_shortcut()),
      events_({builder_, executor_, scheduler_, room_, failures_, checker_ != nullptr}),
      factory_(*this, {values_, failures_, builder_, admission_, checks()}),
      parts_{threads_, workers_, values_,   failures_, admission_,
             builder_, factory_, executor_, accesses_, events_},
      planner_(parts_),
      submitter_({this, threads_, workers_, builder_, executor_, scheduler_, admission_, factory_, planner_,
                  subtasks_, events_, checker_ != nullptr, &is_engine_running}),
      body_waits_(threads_, scheduler_, values_, trace()),
      subtasks_(scopes_, parts_, planner_, submitter_, waits_),
      calls_({parts_, submitter_, subtasks_, body_waits_, parking_, room_}),
      internal_tasks_(parts_, planner_, submitter_),
      waits_({room_, progress_, stalls_, trace(), body_waits_, subtasks_}, plan),
      accesses_({this, submitter_, planner_, executor_, waits_, room_, stalls_, values_, failures_,
                 held_accesses_}),
      write_backs_(parts_, planner_, scheduler_.teams(), waits_, accesses_),
      handles_({*this, parts_, planner_, waits_, write_backs_, stalls_, progress_, checks()}),
      back_pressure_({threads_, room_, scheduler_, admission_, host_, waits_, stalls_, accesses_, events_},
                     wanted.pending_tasks),
      recordings_(std::make_unique<recording_registry>(replay_parts{
          parts_, planner_, submitter_, back_pressure_, scheduler_, waits_, room_, stalls_, progress_,
          events_, accesses_, checker_ != nullptr || wanted.shuffle.value_or(0) != 0, trace_ != nullptr})),
      statistics_(threads_, workers_, host_, values_),
      reporter_(stalls_, [this](stall_report& report) { report_stall(report); }) {
  threads_.observe_edges(trace());
  try {
    start_devices();
    workers_.require_any();
    statistics_.start(wanted, trace());
    scheduler_.start(plan);
  } catch (...) {
    statistics_.stop(nullptr);
    stop_threads();
    workers_.drop_devices();
    throw;
  }
}

engine::~engine() = default;

void engine::start_devices() {
  const device_context context{executor_, values_,   failures_, scheduler_,
                               room_,     progress_, parking_,  trace()};
  bool pinning = false;
  for (std::size_t index = 0; index != hardware_.accelerators.size(); ++index) {
    accelerator& device = *hardware_.accelerators[index];
    const processor kind = device.info.kind;
    const device_options options{
        static_cast<std::size_t>(settings_.device_streams.value_or(4)),
        device_budget(settings_, device.info, static_cast<std::size_t>(workers_.count(kind)),
                      hardware_.sharers[index]),
        settings_.prefetch.value_or(true),
        checker_ != nullptr,
        threading_of(settings_, kind),
        plan_.lent};
    std::unique_ptr<device_worker> started;
    try {
      started = std::make_unique<device_worker>(device, static_cast<memory_id>(workers_.device_count() + 1),
                                                context, plan_.devices[index], options);
    } catch (const device_fault& fault) {
      workers_.note_lack(kind,
                         fmt::format("no device: {} did not start: {}", device.info.name, fault.what()));
      warn(workers_.lack_of(kind));
      continue;
    }
    device_worker& worker = workers_.add(std::move(started));
    values_.add_device(worker);
    scheduler_.add_device(device.info, worker.room(), worker);
    if (kind == processor::cuda) host_.programs_blocks()->pin_with(device);
    // Memory that one CUDA device has pinned is pinned for them all. The system needs most of it pageable.
    if (!device.info.on_host && !pager_ && !std::exchange(pinning, true))
      host_.pin_with(device, host_memory_share() / 2);
  }
  if (!settings_.peer_copies.value_or(true)) return;
  for (const auto& device : workers_.devices()) {
    for (const auto& other : workers_.devices()) device->connect(*other);
  }
}

bool engine::add_disk(std::unique_ptr<disk> backing, std::string name, std::size_t space) {
  if (pager_) return false;
  pager_ = std::make_unique<pager>(host_, failures_, std::move(backing), std::move(name), space);
  values_.page_with(*pager_);
  return true;
}

void engine::stop() noexcept try {
  if (is_abandoned()) return abandon_engine(weak_from_this().lock());
  if (!waits_.may_wait() && (this_thread.is_runtimes || this_thread.runtime == threads_.serial()))
    fatal("a runtime was destroyed by one of its own bodies or callbacks");
  const watched_wait watched(stalls_, "the end of the runtime");
  while (events_.resume()) {
  }
  for (progress_source* source : progress_.sources()) source->close();
  // A task may own a host access and end it. Any other would keep its successors waiting for ever.
  patience left(threads_, std::chrono::seconds(1));
  waits_.until([&] { return !accesses_.any() || left.has_run_out(); }, wait_style::polling);
  if (accesses_.any()) {
    fatal("a runtime was destroyed while a host_access from acquire() was still held");
  }
  waits_.for_all();
  recordings_->stop();
  handles_.detach_all();
  events_.stop();
  statistics_.stop(trace());
  unlist_engine(threads_.serial());
  stop_threads();
  workers_.drop_devices();
  settings_.own_policy.reset();
  host_.stop();
  if (!retained_memory::any()) hardware_.accelerators.clear();  // Otherwise they may have buffers to free.

  if (const failure_ptr unheard = failures_.unreported()) {
    if (std::uncaught_exceptions() != 0) return warn(unheard->message);
    fatal(fmt::format("{}\nsidus: no wait() reported this, so the program's results cannot be trusted",
                      unheard->message));
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void engine::stop_threads() {
  progress_.stop();
  scheduler_.stop();
  // All of them stop before any is destroyed, since one may still be ringing another.
  for (const auto& device : workers_.devices()) device->stop();
}

void engine::report_stall(stall_report& report) {
  if (room_.is_paused()) report.note("the runtime is paused, so no task starts until it is resumed");
  events_.report_stall(report);
  held_accesses_.report_stall(report);
  admission_.explain(report);
  body_waits_.explain(report);
  for (const auto& device : workers_.devices()) {
    if (auto found = device->shortage()) report.cause(found->task, std::move(found->text));
  }
}

}  // namespace sidus::detail
