#include <array>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#ifdef HAVE_MPI
#include <sidus/mpi.hpp>
#endif

#include "random/blend_bodies.hpp"
#include "random/heap.hpp"
#include "random/nested_blend.hpp"
#include "random/performer.hpp"

namespace sidus::test {
namespace {

/// A task part that asks for cores unless the count is 0.
struct optional_cores {
  static constexpr detail::part role = cores::role;
  void narrow(detail::worker_choice& choice) const {
    if (count != 0) cores(count).narrow(choice);
  }

  int count;
};

class optional_pause {
 public:
  optional_pause(runtime& local, bool pauses) : paused_(pauses ? &local : nullptr) {
    if (pauses) local.pause();
  }
  ~optional_pause() {
    if (paused_ != nullptr) paused_->resume();
  }
  optional_pause(const optional_pause&) = delete;
  optional_pause& operator=(const optional_pause&) = delete;

 private:
  runtime* paused_;
};

/// `Graph` is a reference to a runtime, or a cluster.
template <class Graph, class Handle>
class graph_performer final : public performer {
  static constexpr bool is_cluster = !std::is_reference_v<Graph>;

 public:
  graph_performer(const program& whole, runtime& local)
      : program_(whole),
        local_(local),
        graph_(local),
        roots_(whole.roots.size()),
        views_(whole.roots.size()),
        pieces_(whole.pieces.size()) {}

  void create(std::size_t root, view<word, 2> memory) override {
    const std::string name = name_of(program_, root);
    const piece& shape = program_.pieces[root];
    const std::optional<int> device = home_device_of(program_, root);
    const worker home{device ? processor::cuda : processor::cpu, device.value_or(0)};
    roots_[root] =
        give_to(program_.roots[root].owner,
                memory.size() != 0 ? local_.array(name, memory, home)
                                   : local_.template matrix<word>(name, shape.rows, shape.columns));
    pieces_[root] = &roots_[root];
  }
  void end(std::size_t root) override {
    // Either order must work.
    if (++turns_ % 2 == 0) unpartition(root);
    roots_[root] = {};
    unpartition(root);
  }
  void partition(std::size_t root) override {
    for (const cut& each : program_.roots[root].cuts) {
      const auto& children = views_[root].emplace_back(
          graph_.partition(*pieces_[each.parent], split::blocks(each.down, each.across)));
      for (std::size_t at = 0; at != children.size(); ++at) pieces_[each.first_child + at] = &children[at];
    }
  }
  void unpartition(std::size_t root) override {
    auto& views = views_[root];
    for (const bool inner_first = ++turns_ % 3 == 0; !views.empty();)
      views.erase(inner_first ? views.end() - 1 : views.begin());
  }

  void submit(const step& next) override {
    const Handle& out = *pieces_[next.out];
    const piece& shape = program_.pieces[next.out];
    switch (next.what) {
      case action::write: return blend(next, write(out));
      case action::update: return blend(next, read_write(out));
      case action::commute: return blend(next, commute(out));
      case action::reduce: return blend(next, reduce(out, sum_));
      case action::reduce_in_order: return blend(next, reduce(out, sum_in_order_));
      case action::update_through_scratch:
        return blend(next, read_write(out), scratch<word>(shape.rows, shape.columns));
      case action::update_through_temporary: {
        Handle temporary =
            give_to(next.rank, local_.template matrix<word>("temporary", shape.rows, shape.columns));
        blend(writer_of_temporary(next), write(temporary));
        blend_from(temporary, next, read_write(out));
        if (next.keeps_temporary) kept_.push_back(std::move(temporary));
        return;
      }
      case action::fill:
        graph_.submit("fill", write(out), on_done([] {}),
                      [salt = next.salt](view<word, 2> to) { fill_matrix(to, salt); });
        return;
      case action::copy: return void(graph_.copy(out, *pieces_[next.a]));
      case action::discard: return graph_.discard(out);
      case action::wont_use: return graph_.wont_use(out);
      default: return move(next, out);
    }
  }

  std::size_t repeat(const step& loop, std::span<const step> round) override {
    const own_allocations not_to_replay_twice;
    previous_ = {};
    is_recording_ = true;
    const recording kept = graph_.record([&] {
      for (const step& each : round) submit(each);
    });
    is_recording_ = false;
    previous_ = {};
    const std::size_t first = loop.salt % 3 == 0 ? loop.rounds / 3 : 0;
    graph_.replay(kept, first);
    graph_.replay(kept, loop.rounds - first);
    return kept.tasks_in_graphs();
  }

  view<word, 2> acquire(const step& next) override {
    const Handle& data = *pieces_[next.out];
    if constexpr (is_cluster) {
      return hold(graph_.acquire(read(data)));
    } else {
      if (next.what == action::acquire_write) return acquire_in_style(next, write(data));
      if (next.what == action::acquire_update) return acquire_in_style(next, read_write(data));
      return acquire_in_style(next, read(data));
    }
  }
  void let_go() override { held_.reset(); }
  void wait() override {
    kept_.clear();
    graph_.wait();
  }

 private:
  Handle give_to([[maybe_unused]] int owner, handle<word, 2> made) {
    if constexpr (is_cluster) {
      return graph_.distribute(std::move(made), owner);
    } else {
      return made;
    }
  }

  template <class Access>
  view<word, 2> acquire_in_style(const step& next, const Access& access) {
    std::optional<decltype(local_.acquire(access))> held;
    if (style_of(next) == acquiring::tries_first) held = local_.try_acquire(access);
    if (style_of(next) == acquiring::calls_back) {
      const task granted = local_.acquire_async(access, [&held](auto given) { held = std::move(given); });
      const own_allocations not_to_leave_it_pending;
      granted.wait();
    }
    return hold(held ? std::move(*held) : local_.acquire(access));
  }

  template <class Access>
  view<word, 2> hold(Access access) {
    const view<word, 2> seen(const_cast<word*>(access.data()), {access.rows(), access.columns()},
                             {1, access.ld()});
    const own_allocations mine;
    held_ = std::make_shared<Access>(std::move(access));
    return seen;
  }

  void move(const step& next, const Handle& data) {
    if constexpr (is_cluster) {
      if (next.what == action::prefetch) graph_.prefetch(data, next.rank);
      if (next.what == action::migrate) graph_.migrate(data, next.rank);
      if (next.what == action::broadcast) graph_.broadcast(data);
      if (next.what == action::flush) next.salt % 4 == 0 ? graph_.flush() : graph_.flush(data);
    } else {
      const processor kind = next.where == place::cpu ? processor::cpu : device_for(next);
      graph_.prefetch(data, kind, static_cast<int>(next.salt >> 1) % graph_.workers(kind));
    }
  }

  /// The CPU, if there is no device.
  [[nodiscard]] processor device_for(const step& next) const {
    const bool has_cuda = local_.workers(processor::cuda) != 0;
    if (local_.workers(processor::opencl) == 0) return has_cuda ? processor::cuda : processor::cpu;
    return has_cuda && next.out % 2 == 0 ? processor::cuda : processor::opencl;
  }

  template <class Out, class... Scratch>
  void blend(const step& next, Out out, Scratch... room) {
    blend_from(*pieces_[next.a], next, std::move(out), room...);
  }

  template <class Out, class... Scratch>
  void blend_from(const Handle& a, const step& next, Out out, Scratch... room) {
    const std::optional<event> awaited =
        awaits_event(next) && !is_recording_ ? std::optional(event(local_, "go")) : std::nullopt;
    blend_bodies body{next};
    if (awaited) body.task.ending = fate::runs;
    const auto cpu_body = [&local = local_, body](view<word, 2> to, input x, input y, auto... spare) {
      if constexpr (sizeof...(spare) == 0) {
        blend_nested(local, body.task, to, x, y);
      } else {
        body(to, x, y, spare...);
      }
    };
    const auto submit = [&](const auto&... parts) {
      const optional_pause paused(local_, is_submitted_in_pause(next) && !is_recording_);
      const std::array edges{next.after_previous ? previous_ : task(), awaited ? task(*awaited) : task()};
      const std::span<const task> earlier(edges.data(), awaited ? 2 : next.after_previous ? 1 : 0);
      previous_ =
          graph_.submit("blend", out, read(a), read(*pieces_[next.b]), room..., priority(next.priority),
                        after(earlier), optional_cores{cores_of(next)}, parts...);
      const own_allocations not_to_submit_twice;
      if (next.ending == fate::is_cancelled && !is_recording_) previous_.cancel();
      if (awaited) end_later(*awaited, next);
    };
#ifdef HAVE_MPI
    if constexpr (is_cluster) {
      if (next.pinned)
        return submit(mpi::on_rank(next.rank), on_cpu(cpu_body), on_cuda(body), on_opencl(body));
    }
#endif
    if (next.has_batch_body && next.where != place::cpu && device_for(next) != processor::cpu) {
      const blend_batch_bodies many{body.task.ending == fate::throws};
      if (next.where == place::device)
        return submit(arguments(next), on_cuda_batch(many), on_opencl_batch(many));
      return submit(arguments(next), on_cpu(without_last_argument(cpu_body)),
                    on_cuda(without_last_argument(body)), on_cuda_batch(many), on_opencl_batch(many));
    }
    if (next.where == place::anywhere) return submit(on_cpu(cpu_body), on_cuda(body), on_opencl(body));
    switch (next.where == place::cpu ? processor::cpu : device_for(next)) {
      case processor::cpu: return submit(on_cpu(cpu_body));
      case processor::cuda: return submit(on_cuda(body));
      case processor::opencl: return submit(on_opencl(body));
    }
  }

  void end_later(const event& awaited, const step& next) {
    // A callback runs even if a fault strikes its task.
    local_.submit(
        "set", [] {}, on_done([awaited, fails = next.ending == fate::throws] {
          const own_allocations not_to_abandon_it;
          if (fails) awaited.fail(std::make_exception_ptr(std::runtime_error("the program says so")));
          awaited.set();
        }));
  }

  const program& program_;
  runtime& local_;
  Graph graph_;
  const reduction<word> sum_{0, std::plus{}};
  const reduction<word> sum_in_order_{0, std::plus{}, fold_order::fixed};
  std::vector<Handle> roots_;
  std::vector<std::vector<partitioned<Handle>>> views_;
  std::vector<const Handle*> pieces_;
  std::vector<Handle> kept_;
  std::shared_ptr<void> held_;
  task previous_;
  bool is_recording_ = false;
  unsigned turns_ = program_.seed;
};

}  // namespace

std::unique_ptr<performer> cpp_performer(const program& whole, runtime& local) {
#ifdef HAVE_MPI
  if (whole.kind.ranks > 1)
    return std::make_unique<graph_performer<mpi::cluster, mpi::distributed<word, 2>>>(whole, local);
#endif
  return std::make_unique<graph_performer<runtime&, handle<word, 2>>>(whole, local);
}

}  // namespace sidus::test
