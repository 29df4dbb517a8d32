#include "random/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>

#include "random/files.hpp"
#include "random/heap.hpp"
#include "random/model.hpp"
#include "random/performer.hpp"

namespace sidus::test {
namespace {

template <class Change>
void for_each_element(const view<word, 2>& elements, Change change) {
  for (std::size_t column = 0, position = 0, rows = elements.rows(); column != elements.columns(); ++column) {
    word* first = &elements(0, column);
    for (std::size_t row = 0; row != rows; ++row) change(first[row], position++);
  }
}

bool has_gpu() {
  static const bool found =
      runtime({.cpu_workers = 1, .opencl_devices = 0, .bind_workers = false, .store_models = false})
          .workers(processor::cuda) != 0;
  return found;
}

/// Whether an error says what the program or the fault did.
bool names_cause(std::string_view message) {
  return std::ranges::any_of(
      std::array{"the program says so", "cancelled", "the simulation", "memory", "no room", "No space left",
                 "Input/output error", "bad_alloc"},
      [&](const char* cause) { return message.find(cause) != std::string_view::npos; });
}

class trial {
 public:
  trial(const program& whole, int rank, fault_plan& faults, coverage& seen)
      : program_(whole),
        rank_(rank),
        faults_(faults),
        seen_(seen),
        expected_(whole, whole.kind.faults),
        lent_(whole.roots.size()) {}

  void run() {
    try {
      unharmed_across_ranks([&] { start(); });
      for (std::span<const step> left = program_.steps; !left.empty();) {
        const step& next = left.front();
        left = left.subspan(1);
        next.what == action::loop ? void(left = left.subspan(repeat(next, left))) : take(next);
      }
      let_go();
      for (std::size_t root = 0; root != program_.roots.size(); ++root) {
        // Some end with their work still under way.
        if (!program_.roots[root].borrowed || root % 2 == 0)
          take({.what = action::acquire_read, .out = root});
        let_go();
        end(root);
      }
    } catch (const std::exception& refusal) {
      if (faults_.struck() == nullptr || program_.kind.ranks > 1) differ(refusal.what());
      require_cause(refusal);
      ++seen_["refusals"];
      held_.reset();
      if (!api_) return look_for_leaks();
      on_sidus([&] { api_->let_go(); });
      for (std::size_t root = 0; root != program_.roots.size(); ++root) on_sidus([&] { api_->end(root); });
    }
    wait();
    finish();
  }

 private:
  static constexpr std::size_t margin = 3;
  static constexpr word margin_value = 0x5A5A5A5A;

  struct held_access {
    step by;
    view<word, 2> elements;
    std::vector<word> value;
  };

  [[noreturn]] void differ(std::string_view how) const {
    fmt::print("wrong on rank {}: {}{}\n", rank_, how,
               faults_.struck() != nullptr ? fmt::format(" (after a fault in {})", faults_.struck()) : "");
    std::fflush(stdout);
    std::_Exit(1);
  }

  void require_cause(const std::exception& thrown) const {
    if (program_.tight_budget && std::string_view(thrown.what()).find("no room") != std::string_view::npos)
      differ(fmt::format("the program fits its budget, but: {}", thrown.what()));
    if (!names_cause(thrown.what()))
      differ(fmt::format("this error does not name its cause: {}", thrown.what()));
  }

  /// A call that throws `bad_alloc` must have changed nothing, so it is made once more. C cannot catch one.
  template <class Call>
  void on_sidus(const Call& call) {
    try {
      const own_allocations at_risk(false);
      return call();
    } catch (const std::bad_alloc&) {
      if (program_.kind.c_api) std::terminate();
    }
    const own_allocations at_risk(false);
    call();
  }

  /// A call that throws on one rank alone ends the job, by design.
  void unharmed_across_ranks(const std::function<void()>& call) {
    faults_.suspended = program_.kind.ranks > 1;
    call();
    faults_.suspended = false;
  }

  [[nodiscard]] bool is_on_tight_budget() const {
    return program_.tight_budget && program_.weak_rank.value_or(rank_) == rank_;
  }

  void start() {
    settings wanted = program_.wanted;
    wanted.bind_workers = false;
    wanted.store_models = program_.stores_models;
    if (is_on_tight_budget()) wanted.host_memory = program_.tight_budget;
    if (program_.weak_rank == rank_) wanted.cpu_workers = 1;
    if (program_.has_disk || program_.is_traced || program_.stores_models) files_.emplace();
    if (program_.has_disk) wanted.disk_directory = files_->path();
    if (program_.is_traced) wanted.trace = files_->path();
    if (program_.stores_models) wanted.model_directory = files_->path();
    // Each runtime compiles its OpenCL kernel anew, which costs more than many programs.
    wanted.opencl_on_cpus = true;
    if (program_.kind.real_devices && has_gpu() && program_.seed % 16 > 1) wanted.opencl_devices = 0;
    if (program_.seed % 16 == 1) wanted.cuda_devices = 0;
    world_.devices = program_.devices;
    world_.seed = program_.seed + 1000 * static_cast<unsigned>(rank_);
    world_.direct = program_.direct;
    world_.can_pin = program_.can_pin;
    world_.connected = program_.connected;
    if (program_.kind.faults) world_.fails = [this](hazard kind) { return faults_.strikes(kind); };
    on_sidus([&] {
      local_ = program_.kind.real_devices ? std::make_unique<runtime>(wanted) : simulate(world_, wanted);
    });
    api_ = (program_.kind.c_api ? c_performer : cpp_performer)(program_, *local_);
    for (std::size_t root = 0; root != program_.roots.size(); ++root) create(root, 0);
  }

  [[nodiscard]] view<word, 2> lent_part(std::size_t root, std::size_t top, std::size_t rows) {
    const piece& shape = program_.pieces[root];
    return {&lent_[root][top], {rows, shape.columns}, {1, lent_[root].size() / shape.columns}};
  }

  void create(std::size_t root, word salt) {
    const piece& shape = program_.pieces[root];
    view<word, 2> memory;
    if (program_.roots[root].borrowed && program_.roots[root].owner == rank_) {
      lent_[root].assign((shape.rows + (root % 3 != 0 ? margin : 0)) * shape.columns, margin_value);
      memory = lent_part(root, 0, shape.rows);
      fill_matrix(memory, salt);
    }
    on_sidus([&] { api_->create(root, memory); });
    partition(root);
  }

  void partition(std::size_t root) {
    on_sidus([&] {
      api_->unpartition(root);
      api_->partition(root);
    });
  }

  void end(std::size_t root) {
    on_sidus([&] { api_->end(root); });
    if (lent_[root].empty()) return;
    const piece& shape = program_.pieces[root];
    if (lent_[root].size() != shape.size() &&
        packed(lent_part(root, shape.rows, margin)) != std::vector(margin * shape.columns, margin_value))
      differ("the memory between the columns of " + name_of(program_, root) + " was written");
    if (!expected_.has_value(root) || packed(lent_part(root, 0, shape.rows)) == expected_.value_of(root))
      return;
    const std::string text = name_of(program_, root) + " ended with a wrong value in its memory";
    if (expected_.of_reading(root) == verdict::succeeds) differ(text);
    excuse_owed_for_ = text;
  }

  /// Returns whether the call succeeded.
  bool attempt(verdict expected, const std::string& what, const std::function<void()>& call) {
    try {
      on_sidus(call);
    } catch (const task_error& failure) {
      if (expected == verdict::succeeds) differ(fmt::format("{} threw: {}", what, failure.what()));
      require_cause(failure);
      ++seen_["failures"];
      return false;
    }
    if (expected == verdict::fails) differ(what + " should have thrown");
    return true;
  }

  void wait() {
    const auto call = [&] {
      const bool threw_before = std::exchange(a_wait_threw_, true);
      api_->wait();
      a_wait_threw_ = threw_before;
    };
    try {
      attempt(expected_.of_waiting(), "a wait", call);
    } catch (const std::bad_alloc&) {
      if (faults_.struck() == nullptr) throw;
    }
  }

  /// A C++ wait leaves each value in the memory that its handle borrows.
  void compare_lent_memory() {
    for (std::size_t root = 0; root != program_.roots.size(); ++root) {
      if (lent_[root].empty() || !expected_.has_value(root) ||
          expected_.of_reading(root) != verdict::succeeds)
        continue;
      if (packed(lent_part(root, 0, program_.pieces[root].rows)) != expected_.value_of(root))
        differ(name_of(program_, root) + " has a wrong value in its memory after a wait");
      ++seen_["comparisons"];
    }
  }

  void compare(const held_access& held, std::string_view when) {
    if (held.by.what == action::acquire_write) return;
    const std::vector<word> found = packed(held.elements);
    const auto position = std::ranges::mismatch(found, held.value).in1 - found.begin();
    if (found != held.value)
      differ(fmt::format("{} differs at element {} {}", name_of(program_, held.by.out), position, when));
    ++seen_["comparisons"];
  }

  /// Returns whether it is held.
  bool acquire(const step& next) {
    const verdict of_writing = program_.kind.faults ? verdict::may_fail : verdict::succeeds;
    view<word, 2> elements;
    if (!attempt(next.what == action::acquire_write ? of_writing : expected_.of_reading(next.out),
                 describe(program_, next), [&] { elements = api_->acquire(next); })) {
      expected_.note_failed_acquire();
      return false;
    }
    compare(held_.emplace(held_access{next, elements, expected_.value_of(next.out)}), "when acquired");
    return true;
  }

  void let_go() {
    if (!held_) return;
    compare(*held_, "after it was held");
    if (held_->by.what != action::acquire_read) fill_matrix(held_->elements, held_->by.salt);
    held_.reset();
    on_sidus([&] { api_->let_go(); });
  }

  void take(const step& next) {
    if (expected_.obstacle(next)) return;
    if (program_.weak_rank == rank_ && next.salt % 64 == 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));  // The other ranks' messages come early.
    if (needs_free_hands(next.what)) let_go();
    switch (next.what) {
      case action::acquire_read:
      case action::acquire_write:
      case action::acquire_update:
        if (!acquire(next)) return;
        break;
      case action::let_go: break;
      case action::wait:
        wait();
        if (!program_.kind.c_api && !program_.kind.faults) compare_lent_memory();
        break;
      case action::cut_again:
        on_sidus([&] { api_->unpartition(next.out); });
        unharmed_across_ranks([&] { partition(next.out); });
        break;
      case action::renew:
        end(next.out);
        unharmed_across_ranks([&] { create(next.out, next.salt); });
        break;
      default: on_sidus([&] { api_->submit(next); });
    }
    expected_.apply(next);
    ++seen_["steps"];
    seen_["temporaries"] += next.what == action::update_through_temporary ? 1 : 0;
  }

  /// Returns how many of the later steps the loop has taken.
  std::size_t repeat(const step& loop, std::span<const step> later) {
    std::size_t length = 0;
    while (length != std::min(loop.length, later.size()) && can_be_recorded(later[length].what)) ++length;
    const std::span<const step> round = later.first(length);
    if (!expected_.can_repeat(round)) return 0;
    // Across ranks, a replay is collective.
    if (program_.kind.ranks > 1 || loop.salt % 8 != 0) let_go();
    seen_["tasks in graphs"] += api_->repeat(loop, round);
    for (std::size_t done = 0; done != loop.rounds; ++done) {
      for (const step& each : round) expected_.apply(each);
    }
    seen_["replayed rounds"] += loop.rounds;
    return length;
  }

  void finish() {
    if (!excuse_owed_for_.empty() && !a_wait_threw_) differ(excuse_owed_for_ + ", and no wait threw");
    api_.reset();
    const std::vector<memory_usage> memories = local_->memories();
    const bool has_disk = program_.has_disk;
    if (memories.front().used != 0 || (has_disk && memories.back().used != 0))
      differ("the host or the disk still holds something of a handle that has ended");
    // Across ranks, the least credit for early messages is more than these tiny budgets.
    if (program_.tight_budget && program_.kind.ranks == 1 && memories.front().peak > *program_.tight_budget)
      differ(fmt::format("the host held {} bytes, over its budget", memories.front().peak));
    seen_["bytes to disk"] += has_disk ? memories.back().bytes_out : 0;
    seen_["batched tasks"] += batched_tasks.exchange(0);
    seen_["with CUDA"] += program_.kind.real_devices && local_->workers(processor::cuda) != 0 ? 1 : 0;
    seen_["with OpenCL"] += local_->workers(processor::opencl) != 0 ? 1 : 0;
    for (std::size_t index = 1; index != memories.size() - (has_disk ? 1 : 0); ++index) {
      seen_["evictions"] += memories[index].evictions;
      seen_["bytes to devices"] += memories[index].bytes_in;
      if (program_.wanted.cuda_memory && memories[index].peak > program_.wanted.cuda_memory->front())
        differ(memories[index].name + " went over its budget");
    }
    look_for_leaks();
  }

  void look_for_leaks() {
    on_sidus([&] { local_.reset(); });
    if (world_.live_allocations != 0) differ("a buffer was never freed");
    if (const std::string litter = files_ ? files_->litter() : ""; !litter.empty()) differ(litter);
  }

  const program& program_;
  const int rank_;
  fault_plan& faults_;
  coverage& seen_;
  model expected_;
  std::vector<std::vector<word>> lent_;
  std::optional<run_directory> files_;
  simulation world_;
  std::unique_ptr<runtime> local_;
  std::unique_ptr<performer> api_;
  std::optional<held_access> held_;
  /// A handle's end cannot throw, so only a wait can tell of a value that was lost.
  std::string excuse_owed_for_;
  bool a_wait_threw_ = false;
};

}  // namespace

std::vector<word> packed(const view<const word, 2>& elements) {
  std::vector<word> all(elements.size());
  for (std::size_t column = 0; column != elements.columns(); ++column)
    std::copy_n(&elements(0, column), elements.rows(), &all[column * elements.rows()]);
  return all;
}

void blend_matrices(const view<word, 2>& out, const view<const word, 2>& a, const view<const word, 2>& b,
                    word keep, word salt) {
  const std::vector<word> first = packed(a);
  const std::vector<word> second = packed(b);
  const blend_job job{nullptr, first.data(), second.data(), out.size(), keep, salt};
  for_each_element(
      out, [&](word& each, std::size_t at) { each = blend_word(job, each, job.a[at], job.b[at], at); });
}

void fill_matrix(const view<word, 2>& out, word salt) {
  for_each_element(out, [salt](word& each, std::size_t at) { each = filler(salt, at); });
}

void dawdle_if_slow(const step& task) {
  if (task.is_slow) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void run_trial(const program& whole, int rank, fault_plan& faults, coverage& seen) {
  trial(whole, rank, faults, seen).run();
}

}  // namespace sidus::test
