#include "steps.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"
#include "io_threads.hpp"

namespace sidus::detail::checkpoint {
namespace {

/// In its handle, a report is its numbers and then this many words of text, which a null character ends.
constexpr std::size_t problem_words = 512;

data& handle_at(node& step, std::size_t index) { return data_of(step.accesses()[index]); }

report read_report(const data& source) {
  const auto* const words = static_cast<const std::uint64_t*>(source.host.address);
  const std::size_t count = source.host.extents[0] - problem_words;
  return {{words, words + count}, reinterpret_cast<const char*>(words + count)};
}

void write_report(const report& told, data& target) {
  std::memset(target.host.address, 0, target.bytes());
  auto* const words = static_cast<std::uint64_t*>(target.host.address);
  std::ranges::copy(told.numbers, words);
  told.problem.copy(reinterpret_cast<char*>(words + target.host.extents[0] - problem_words),
                    problem_words * sizeof(std::uint64_t) - 1);
}

struct step_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    run_on_io_thread(runtime->shared_from_this(), [&self, failed_input] { run(self, failed_input); });
    return false;
  }

  static void run(node& self, const failure_ptr& failed_input) noexcept {
    engine& runtime = *operation_of<step_operation>(self).runtime;
    failure_ptr why;
    try {
      // What the body has captured ends before anybody can know that the step is over.
      const auto body = std::exchange(operation_of<step_operation>(self).body, nullptr);
      if (failed_input) {
        body(self, failed_input);
      } else {
        runtime.values().use_on_host(self.accesses(), holder::brief, [&] { body(self, nullptr); });
      }
    } catch (...) {
      why = failed_input
                ? failed_input
                : runtime.failures().add(text_of(std::current_exception()), std::current_exception());
    }
    const std::shared_ptr<fetch_window>& window = operation_of<step_operation>(self).window;
    if (node* const next = window ? window->leave() : nullptr) runtime.flow().readmit(*next);
    runtime.flow().complete(self, why);
  }

  engine* runtime;
  std::function<void(node&, const failure_ptr&)> body;
  std::shared_ptr<fetch_window> window;
  /// A step that asks again has been given its place.
  bool has_asked_window = false;
};

struct window_gate final : node_gate {
  [[nodiscard]] bool admit(node& ready) const override {
    auto& step = operation_of<step_operation>(ready);
    return std::exchange(step.has_asked_window, true) || step.window->enter(ready);
  }
};
constexpr window_gate the_window_gate;

constexpr operation_type windowed_step = [] {
  operation_type type = describe_operation<step_operation>();
  type.gated = true;
  type.gate = &the_window_gate;
  return type;
}();

/// For the steps on reports, which fail only if the cluster cannot carry them.
void require_inputs(const failure_ptr& failed_input) {
  if (failed_input) throw error(failed_input->message);
}

struct last_saves {
  /// It is never destroyed, since a static object may save as it ends.
  static last_saves& instance() {
    static auto* const only = new last_saves;
    return *only;
  }
  std::mutex lock;
  /// By the cluster's serial number.
  std::map<std::uint64_t, task> endings;
};

}  // namespace

void findings::add(std::size_t index, std::uint64_t amount) {
  const std::lock_guard held(lock_);
  found_.numbers[index] += amount;
}

void findings::add_problem(std::string_view problem) {
  const std::lock_guard held(lock_);
  if (found_.problem.empty())
    found_.problem = rank_ == 0 ? std::string(problem) : fmt::format("on rank {}, {}", rank_, problem);
}

void findings::attempt(const std::function<void()>& work) {
  if (!problem().empty()) return;
  try {
    work();
  } catch (const std::exception& thrown) {
    add_problem(thrown.what());
  }
}

std::string findings::problem() {
  const std::lock_guard held(lock_);
  return found_.problem;
}

report findings::take() {
  const std::lock_guard held(lock_);
  report taken = found_;
  std::ranges::fill(found_.numbers, 0);
  return taken;
}

std::filesystem::path absolute_path(const std::filesystem::path& file, const label& user) {
  if (!file.has_filename() || file.native().find('\0') != std::string::npos)
    misuse(user.where,
           fmt::format("cannot {} \"{}\": that is not the name of a file", user.text, file.c_str()));
  return std::filesystem::absolute(file);
}

step_submitter::step_submitter(mpi::cluster& world, const label& name)
    : world_(world), cluster_(door::state(world)), name_(name) {
  require_may_wait(name.where);
  cluster_->messages().require_open(name.where);
  require_not_recording(cluster_->messages(), name);
}

task step_submitter::last_save() const {
  last_saves& all = last_saves::instance();
  const std::lock_guard held(all.lock);
  const auto found = all.endings.find(cluster_->messages().serial());
  return found != all.endings.end() ? found->second : task();
}

void step_submitter::set_last_save(const task& ending) const {
  last_saves& all = last_saves::instance();
  const std::lock_guard held(all.lock);
  std::erase_if(all.endings, [](const auto& entry) { return entry.second.done(); });
  all.endings[cluster_->messages().serial()] = ending;
}

task step_submitter::submit(route through, std::span<const use> uses, std::span<const task> after,
                            step_body body, const rank_choice* executor,
                            const std::shared_ptr<fetch_window>& window) {
  step_operation operation{&cluster_->runtime(), std::move(body), window};
  const submission wanted{name_,
                          window ? &windowed_step : &type_of_operation<step_operation>,
                          &operation,
                          uses,
                          0,
                          {},
                          after.data(),
                          after.size(),
                          executor};
  task submitted = through == route::cluster ? cluster_->tasks().submit(wanted)
                                             : cluster_->runtime().submissions().submit(wanted);
  door::origin(submitted) = {};  // An edge from it then stays on this rank.
  return submitted;
}

task step_submitter::run_here(std::span<const task> after, std::function<void()> work) {
  return submit(route::runtime, {}, after, [work = std::move(work)](node&, const failure_ptr&) { work(); });
}

void step_submitter::run_on_tiles(const tiled_dataset& dataset, mode how, const task& after,
                                  const std::shared_ptr<findings>& found,
                                  const std::function<void(const tile_memory&)>& work,
                                  std::vector<task>& submitted) {
  const auto shape = std::make_shared<const dataset_shape>(dataset.shape);
  const auto window = how == mode::read
                          ? std::make_shared<fetch_window>(volume(shape->tile) * shape->element_bytes)
                          : nullptr;
  const auto submit_tile = [&](route through, const own_tile& tile, const rank_choice* executor) {
    const use what{tile.target, how};
    const auto body = [shape, found, work, box = tile.box](node& step, const failure_ptr& failed_input) {
      if (failed_input) {
        return found->add_problem(
            fmt::format("\"{}\" has no value: {}", handle_at(step, 0).name, failed_input->message));
      }
      work(memory_of(*shape, box, handle_at(step, 0)));
    };
    submitted.push_back(submit(through, {&what, 1}, {&after, 1}, body, executor, window));
  };
  const bool only_on_root = how == mode::read && dataset.is_on_every_rank();
  if (dataset.how == tiled_dataset::spread::tiles) {
    for (data* const tile : dataset.partitioned) submit_tile(route::cluster, {{}, tile}, nullptr);
    for (const own_tile& tile : dataset.tiles) submit_tile(route::cluster, tile, nullptr);
  } else if (dataset.how != tiled_dataset::spread::local) {
    const rank_choice place = only_on_root ? rank_choice{rank_choice::rule::named, 0}
                                           : rank_choice{rank_choice::rule::owner, 0, dataset.whole};
    submit_tile(route::cluster, {{{}, dataset.shape.extents}, dataset.whole}, &place);
  } else if (!only_on_root || rank() == 0) {
    // Only this rank can see such a mistake, and it must stay in step with the others.
    found->attempt([&] { submit_tile(route::runtime, dataset.tiles.front(), nullptr); });
  }
}

mpi::tiled_matrix<std::uint64_t> step_submitter::make_reports(std::size_t numbers) {
  const std::size_t words = numbers + problem_words;
  return world_.matrix<std::uint64_t>(label("checkpoint report", name_.where),
                                      {words, static_cast<std::size_t>(world_.size())}, {words, 1},
                                      mpi::block_cyclic{1, world_.size()});
}

void step_submitter::fill(data* own_report, std::span<const task> after, std::function<report()> make) {
  const use what{own_report, mode::write};
  submit(route::cluster, {&what, 1}, after, [make = std::move(make)](node& step, const failure_ptr&) {
    write_report(make(), handle_at(step, 0));
  });
}

task step_submitter::tell_everyone(data* root_report, std::function<void(const report&)> hear) {
  // A task that writes replicated data runs on every rank.
  const auto everywhere = world_.replicate(
      door::make<handle<char, 0>>(cluster_->runtime().handles().create(describe<char, 0>(name_, {}))),
      name_.where);
  const use uses[] = {{root_report, mode::read}, {door::target(everywhere), mode::write}};
  return submit(route::cluster, uses, {},
                [hear = std::move(hear)](node& step, const failure_ptr& failed_input) {
                  require_inputs(failed_input);
                  *handle_at(step, 1).host_bytes() = {};
                  hear(read_report(handle_at(step, 0)));
                });
}

task step_submitter::broadcast(std::size_t numbers, std::span<const task> after, std::function<report()> make,
                               std::function<void(const report&)> hear) {
  const auto reports = make_reports(numbers);
  data* const root_report = door::target(reports(0, 0));
  if (rank() == 0) fill(root_report, after, std::move(make));
  return tell_everyone(root_report, std::move(hear));
}

task step_submitter::add_up(std::size_t numbers, std::span<const task> after, std::function<report()> make,
                            std::function<void(report&)> conclude, std::function<void(const report&)> hear) {
  const auto reports = make_reports(numbers);
  const auto report_of = [&](int rank) { return door::target(reports(0, static_cast<std::size_t>(rank))); };
  fill(report_of(rank()), after, std::move(make));
  for (const exchange with : reduction_steps(0, {world_.size()}, rank())) {
    const use uses[] = {{report_of(with.sending ? with.peer : rank()), mode::read_write},
                        {report_of(with.sending ? rank() : with.peer), mode::read}};
    submit(route::cluster, uses, {}, [](node& step, const failure_ptr& failed_input) {
      require_inputs(failed_input);
      report sum = read_report(handle_at(step, 0));
      const report part = read_report(handle_at(step, 1));
      std::ranges::transform(sum.numbers, part.numbers, sum.numbers.begin(), std::plus{});
      if (sum.problem.empty()) sum.problem = part.problem;
      write_report(sum, handle_at(step, 0));
    });
  }
  if (rank() == 0) {
    const use what{report_of(0), mode::read_write};
    submit(route::cluster, {&what, 1}, {},
           [conclude = std::move(conclude)](node& step, const failure_ptr& failed_input) {
             require_inputs(failed_input);
             report sum = read_report(handle_at(step, 0));
             conclude(sum);
             write_report(sum, handle_at(step, 0));
           });
  }
  return tell_everyone(report_of(0), std::move(hear));
}

}  // namespace sidus::detail::checkpoint
