#include "replay/recorded_step.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include <sidus/detail/batch_call.hpp>

#include "data/data.hpp"
#include "graph/operation.hpp"
#include "graph/ordering.hpp"
#include "sched/places.hpp"
#include "sched/running_task.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t most_copied_bytes = 256;

/// The closure of a node that calls a step's bodies.
struct proxy {
  static recorded_step& step_of(void* closure) { return *static_cast<proxy*>(closure)->step; }

  template <processor Kind>
  static void run(void* closure, void* queue, const binding* const* bindings) {
    recorded_step& step = step_of(closure);
    if (!static_cast<proxy*>(closure)->is_observed) return step.call(Kind, queue, bindings);
    const clock::time_point began = clock::now();
    if (step.call_and_watch(Kind, queue, bindings)) step.submits = true;
    const float took = std::chrono::duration<float, std::nano>(clock::now() - began).count();
    constexpr auto relaxed = std::memory_order_relaxed;
    step.least_ns.store(std::min(took, step.least_ns.load(relaxed)), relaxed);
    step.ran_on.store(Kind == processor::cpu ? worker{} : current_worker.value_or(recorded_step::nowhere),
                      relaxed);
  }

  template <processor Kind>
  static void run_batch(void* queue, const batch_call& call) {
    std::vector<void*> closures;
    closures.reserve(call.closures.size());
    for (void* each : call.closures) closures.push_back(step_of(each).closure());
    batch_call inner = call;
    inner.closures = closures;
    step_of(call.closures.front()).type().batches[static_cast<std::size_t>(Kind)]->run(queue, inner);
  }

  static void copy_batch_class(void* closure, void* to) {
    std::memcpy(to, &step_of(closure).batch_class, sizeof(recorded_step::batch_class));
  }

  static void call_back(void* closure, const std::exception_ptr& failure) {
    step_of(closure).call_back(failure);
  }

  std::shared_ptr<recorded_step> step;
  bool is_observed;
};

template <processor Kind>
constexpr batch_type proxy_batch{&proxy::run_batch<Kind>, &proxy::copy_batch_class,
                                 sizeof(recorded_step::batch_class)};

// A node's type must outlive it, so there is one for each set of functions that a step's type may have. Their
// index has a bit for each body, then one for each batch body, and then these.
constexpr std::size_t callback_bit = 2 * processor_kinds, internal_bit = callback_bit + 1;

constexpr auto proxy_types = [] {
  using enum processor;
  constexpr std::array<body_function, processor_kinds> bodies{&proxy::run<cpu>, &proxy::run<cuda>,
                                                              &proxy::run<opencl>};
  constexpr std::array<const batch_type*, processor_kinds> batches{nullptr, &proxy_batch<cuda>,
                                                                   &proxy_batch<opencl>};
  std::array<operation_type, std::size_t{2} << internal_bit> all;
  for (std::size_t index = 0; index != all.size(); ++index) {
    const auto has = [index](std::size_t bit) { return (index >> bit & 1U) != 0; };
    operation_type& type = all[index] = describe_closure<proxy>();
    for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
      type.bodies[kind] = has(kind) ? bodies[kind] : nullptr;
      type.batches[kind] = has(processor_kinds + kind) ? batches[kind] : nullptr;
    }
    type.callback = has(callback_bit) ? &proxy::call_back : nullptr;
    type.origin = has(internal_bit) ? node_origin::runtime : node_origin::cpp_program;
  }
  return all;
}();

const task_type& proxy_type_for(const task_type& type) {
  std::size_t index = 0;
  const auto note = [&](bool has, std::size_t bit) { index |= std::size_t{has} << bit; };
  for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
    note(type.bodies[kind] != nullptr, kind);
    note(type.batches[kind] != nullptr, processor_kinds + kind);
  }
  note(type.callback != nullptr, callback_bit);
  note(type.is_internal(), internal_bit);
  return proxy_types[index];
}

}  // namespace

recorded_step::recorded_step(const submission& wanted, replay_layer* through)
    : what(role::task),
      layer(through),
      uses(wanted.uses.begin(), wanted.uses.end()),
      name_(wanted.name.text),
      where_(wanted.name.where),
      type_(wanted.type),
      shares_closure_(type_->destroy != nullptr ||
                      (type_->closure_bytes > most_copied_bytes && can_be_proxied(*type_))),
      priority_(wanted.priority),
      workers_(wanted.workers),
      executor_(wanted.executor != nullptr ? std::optional(*wanted.executor) : std::nullopt) {
  for (use& each : uses) {
    if (each.how == mode::reduce)
      rules_.push_back(static_cast<const reduction_rule*>(each.details)->shared_from_this());
    if (each.how == mode::scratch && each.details != nullptr)
      each.details = &shapes_.emplace_front(*static_cast<const scratch_shape*>(each.details));
  }
  closure_ = ::operator new(type_->closure_bytes, std::align_val_t{cache_line});
  try {
    type_->move(closure_, wanted.closure);
  } catch (...) {
    ::operator delete(closure_, std::align_val_t{cache_line});
    throw;
  }
}

recorded_step::recorded_step(role kind, const label& name, std::span<const use> touched,
                             std::function<void()> act, replay_layer* through)
    : what(kind),
      layer(through),
      uses(touched.begin(), touched.end()),
      action(std::move(act)),
      name_(name.text),
      where_(name.where) {}

recorded_step::~recorded_step() {
  if (closure_ == nullptr) return;
  if (type_->destroy != nullptr) type_->destroy(closure_);
  ::operator delete(closure_, std::align_val_t{cache_line});
}

bool recorded_step::follows_itself() const {
  return std::ranges::any_of(
      uses, [](const use& each) { return each.how == mode::write || each.how == mode::read_write; });
}

bool recorded_step::can_be_merged() const {
  const auto changes = [](const use& each) { return each.how != mode::read; };
  const auto is_plain = [](const use& each) {
    return each.how != mode::scratch && each.target->is_array && each.target->meter.watchers == 0;
  };
  return what == role::task && can_be_proxied(*type_) && type_->callback == nullptr && !is_followed &&
         !submits && after_steps.empty() && after_tasks.empty() && workers_.cores == 0 &&
         std::ranges::all_of(uses, is_plain) && (!shares_closure_ || std::ranges::any_of(uses, changes));
}

submission recorded_step::as_submitted() const {
  return {name(),
          type_,
          closure_,
          uses,
          priority_,
          workers_,
          after_tasks.data(),
          after_tasks.size(),
          executor_ ? &*executor_ : nullptr};
}

void recorded_step::submit_through(const std::function<task(const submission&)>& submit, bool observed) {
  submission wanted = as_submitted();
  std::vector<task> edges;
  const bool follows_last = shares_closure_ && !follows_itself() && !is_done(ref_of(last));
  if (follows_last || !after_steps.empty()) {
    edges = after_tasks;
    for (const recorded_step* earlier : after_steps) edges.push_back(earlier->last);
    if (follows_last) edges.push_back(last);
    wanted.after = edges.data();
    wanted.after_count = edges.size();
  }
  std::optional<proxy> stand_in;
  if (shares_closure_ || (observed && can_be_merged())) {
    wanted.closure = &stand_in.emplace(proxy{shared_from_this(), observed});
    wanted.type = &proxy_type_for(*type_);
  }
  last = submit(wanted);
}

void recorded_step::call(processor kind, void* queue, const binding* const* bindings) const {
  const body_function body = type_->bodies[static_cast<std::size_t>(kind)];
  if (shares_closure_) return body(closure_, queue, bindings);
  alignas(cache_line) std::array<std::byte, most_copied_bytes> copy;
  type_->move(copy.data(), closure_);
  body(copy.data(), queue, bindings);
}

bool recorded_step::call_and_watch(processor kind, void* queue, const binding* const* bindings) const {
  // The runtime's own threads always have a state. A task that runs without a worker submits nothing.
  const thread_state* const me = this_thread.home_state;
  const std::uint64_t before = me != nullptr ? me->submitted.load(std::memory_order_relaxed) : 0;
  call(kind, queue, bindings);
  const running_task* const body = running_task::current();
  return (body != nullptr && body->subtasks) ||
         (me != nullptr && me->submitted.load(std::memory_order_relaxed) != before);
}

void recorded_step::call_back(const std::exception_ptr& failure) const {
  const std::lock_guard held(callback_lock_);
  type_->callback(closure_, failure);
}

}  // namespace sidus::detail
