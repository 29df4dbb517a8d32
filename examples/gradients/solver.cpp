// The tasks of conjugate gradients. Every rank submits all of them, and Sidus works out the messages.
//
// The scalars live in handles, and tasks decide when to stop. So one iteration is recorded and replayed, and
// the program looks at the result only now and then. Those that come after the end have alpha = 0, and leave
// x alone.

#include "solver.hpp"

#include <functional>
#include <limits>
#include <utility>

#include <fmt/core.h>
#include <sidus/sparse.hpp>

#include "devices.hpp"
#include "kernels.hpp"

namespace examples::gradients {
namespace {

using sidus::mpi::cluster;
using sidus::mpi::distributed;
using split_vector = std::vector<distributed<double>>;
using split_indices = distributed<std::int64_t>;

constexpr int iterations_between_looks = 20;

struct block_handle {
  std::size_t row, column;
  sidus::compound<sidus::csr_layout, distributed<double>, split_indices, split_indices> entries;
};

/// The owner of a block lends its arrays. The other ranks give only its shape, which takes no memory.
std::vector<block_handle> distribute_blocks(sidus::runtime& rt, cluster& world, row_blocks& a) {
  std::vector<block_handle> handles;
  for (auto& [position, block] : a.blocks) {
    const auto [i, j] = position;
    const int owner = a.segments[i].owner;
    const std::string name = fmt::format("A({},{})", i, j);
    const sidus::csr_layout shape{a.segments[i].rows.size(), a.segments[j].rows.size()};
    auto local = owner == world.rank()
                     ? sidus::make_csr(rt, name, shape, block.values, block.row_starts, block.column_indices)
                     : sidus::make_csr<double, std::int64_t>(rt, name, shape, block.entries);
    handles.push_back({i, j, world.distribute(std::move(local), owner)});
  }
  return handles;
}

}  // namespace

solution solve(sidus::runtime& rt, cluster& world, row_blocks& a, std::span<const double> b,
               const method& how) {
  // A vector starts with these values, or else with zeros.
  const auto make_vector = [&](const char* name, std::span<const double> values = {}) {
    split_vector parts;
    for (const segment& each : a.segments) {
      const std::string label = fmt::format("{}({})", name, parts.size());
      parts.push_back(world.distribute(rt.vector<double>(label, each.rows.size()), each.owner));
      world.submit("fill", write(parts.back()), [values, first = each.rows.first](output part) {
        for (std::size_t i = 0; i != part.size(); ++i) part[i] = values.empty() ? 0 : values[first + i];
      });
    }
    return parts;
  };
  const auto make_scalar = [&](const char* name) { return world.distribute(rt.value<double>(name), 0); };

  const std::vector<block_handle> blocks = distribute_blocks(rt, world, a);
  const split_vector diagonal = make_vector("diagonal", a.diagonal), r = make_vector("r", b);
  const split_vector x = make_vector("x"), z = make_vector("z"), p = make_vector("p"), q = make_vector("q");
  const auto rr = make_scalar("r.r"), rz = make_scalar("r.z"), pq = make_scalar("p.q");
  const auto alpha = make_scalar("alpha"), beta = make_scalar("beta");
  const auto status = world.distribute(rt.value<progress>("progress"), 0);
  world.submit("start", write(status), write(alpha), [](progress& now, double& alpha) {
    now = {};
    alpha = 0;
  });

  // Without this part, Sidus would choose between the CPUs and the device for each task.
  const sidus::in_group place(all_workers(rt, how.kind));
  // On a CUDA device, the whole iteration then stays there, and is replayed as one graph.
  const sidus::in_group scalar_place(
      all_workers(rt, how.kind == sidus::processor::cuda ? how.kind : sidus::processor::cpu));
  const sidus::reduction<double> sum(0.0, std::plus{}, how.order);
  const std::size_t segments = a.segments.size();

  const auto submit_dot = [&](const split_vector& u, const split_vector& v, const auto& total) {
    world.discard(total);  // Or the sum would be added to the last iteration's.
    for (std::size_t s = 0; s != segments; ++s)
      world.submit(dot, read(u[s]), read(v[s]), reduce(total, sum), place);
  };
  const auto submit_iteration = [&] {
    for (std::size_t s = 0; s != segments; ++s) {
      world.submit(advance, read(alpha), read(p[s]), read(q[s]), read(diagonal[s]), read_write(x[s]),
                   read_write(r[s]), write(z[s]), place);
    }
    submit_dot(r, r, rr);
    submit_dot(r, z, rz);
    world.submit(next_beta, read(rr), read(rz), read_write(status), write(beta), sidus::arguments(how.until),
                 scalar_place);
    for (std::size_t s = 0; s != segments; ++s) {
      world.submit(turn, read(beta), read(z[s]), read_write(p[s]), write(q[s]), place);
    }
    // A segment of p travels only to the ranks that have a block in its columns.
    for (const block_handle& block : blocks) {
      world.submit(multiply, read(block.entries), read(p[block.column]), read_write(q[block.row]), place);
    }
    submit_dot(p, q, pq);
    world.submit(next_alpha, read(pq), read_write(status), write(alpha), scalar_place);
  };

  const sidus::recording iteration = world.record(submit_iteration);
  world.replay(iteration,
               sidus::until(status, std::numeric_limits<std::size_t>::max(), iterations_between_looks));
  world.wait();
  solution found{*world.acquire(read(status)), {}};
  for (const distributed<double>& part : x) {
    const auto values = world.acquire(read(part));
    found.x.insert(found.x.end(), values.begin(), values.end());
  }
  return found;
}

}  // namespace examples::gradients
