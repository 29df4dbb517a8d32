// A token goes round the ranks, and a kernel increments it on each: the same exchange in four styles.

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <sidus/cuda.hpp>
#include <sidus/mpi.hpp>
#include <sidus/opencl.hpp>

using word = std::uint32_t;

#ifdef HAVE_CUDA
void launch_increment(CUstream_st* stream, sidus::view<const word> from,
                      sidus::view<word> to);  // In ring.cu.
#else
// Never called: without CUDA in the build, a task with only this body is refused.
void launch_increment(CUstream_st* /*stream*/, sidus::view<const word> /*from*/, sidus::view<word> /*to*/) {}
#endif

namespace {

// Submission never blocks, so a long run waits now and then to bound the memory of its pending tasks.
constexpr std::int64_t laps_between_waits = 100'000;

struct options {
  std::string device = "cpu";
  std::string style = "detached";
  std::int64_t laps = 1000;
  std::size_t bytes = sizeof(word);

  [[nodiscard]] std::size_t words() const { return (bytes + sizeof(word) - 1) / sizeof(word); }
};

/// Submits `to = from + 1`, on every word, with a body for the chosen device alone.
template <class Submitter, class From, class To>
void increment(Submitter& graph, const std::string& device, From from, To to) {
  static const auto program = sidus::opencl_program::from_string(R"(
      kernel void increment(global const uint* from, global uint* to) {
        to[get_global_id(0)] = from[get_global_id(0)] + 1;
      })");

  if (device == "cuda") {
    graph.submit("increment", from, to, sidus::on_cuda([](sidus::cuda_queue& queue, auto in, auto out) {
                   launch_increment(queue.stream(), in, out);
                 }));
  } else if (device == "opencl") {
    graph.submit("increment", from, to, sidus::on_opencl([](sidus::opencl_queue& queue, auto in, auto out) {
                   queue.launch(program, "increment", out.size(), in, out);
                 }));
  } else {
    graph.submit("increment", from, to, [](auto in, auto out) {
      std::transform(in.begin(), in.end(), out.begin(), [](word value) { return value + 1; });
    });
  }
}

void number_words(const sidus::view<word>& token) { std::iota(token.begin(), token.end(), word{0}); }

bool made_hops(const sidus::view<const word>& token, std::int64_t hops) {
  auto expected = static_cast<word>(hops);
  return std::ranges::all_of(token, [&](word value) { return value == expected++; });
}

/// Each rank has its own token, and sends and receives it by hand. Returns whether the result is right.
bool pass_by_hand(sidus::runtime& rt, sidus::mpi::cluster& world, const options& chosen, std::int64_t laps) {
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const int next = (world.rank() + 1) % world.size();
  const std::int64_t hops = laps * world.size();
  const auto token = rt.vector<word>("token", chosen.words());
  if (world.rank() == 0) number_words(rt.acquire(write(token)));

  std::vector<sidus::mpi::request> requests;
  for (std::int64_t hop = world.rank(); hop < hops; hop += world.size()) {
    if (hop != 0) {
      if (chosen.style == "blocking") world.receive(token, previous, hop);
      if (chosen.style == "async") requests.push_back(world.receive_async(token, previous, hop));
      if (chosen.style == "detached") world.receive_detached(token, previous, hop);
    }
    increment(rt, chosen.device, read(token), write(token));
    if (hop + 1 != hops) {
      if (chosen.style == "blocking") world.send(token, next, hop + 1);
      if (chosen.style == "async") requests.push_back(world.send_async(token, next, hop + 1));
      if (chosen.style == "detached") world.send_detached(token, next, hop + 1);
    }
    if (const std::int64_t lap = hop / world.size() + 1; lap % laps_between_waits == 0 || lap == laps) {
      for (const sidus::mpi::request& pending : std::exchange(requests, {})) pending.wait();
      token.wait();
    }
  }
  world.wait();
  return next != 0 || made_hops(rt.acquire(read(token)), hops);
}

/// Every rank submits every hop, and Sidus works out the messages.
bool pass_implicitly(sidus::runtime& rt, sidus::mpi::cluster& world, const options& chosen,
                     std::int64_t laps) {
  std::vector<sidus::mpi::distributed<word>> stops;
  stops.reserve(static_cast<std::size_t>(world.size()));
  for (int rank = 0; rank != world.size(); ++rank) {
    stops.push_back(world.distribute(rt.vector<word>("token", chosen.words()), rank));
  }
  const auto* token = &stops.back();
  world.submit("start", write(*token), number_words);
  for (std::int64_t lap = 1; lap <= laps; ++lap) {
    for (const auto& stop : stops) {
      increment(world, chosen.device, read(*token), write(stop));
      token = &stop;
    }
    if (lap % laps_between_waits == 0 || lap == laps) world.wait();
  }
  return made_hops(world.acquire(read(*token)), laps * world.size());
}

int run(sidus::runtime& rt, sidus::mpi::cluster& world, const options& chosen) {
  const auto pass = chosen.style == "implicit" ? pass_implicitly : pass_by_hand;
  // An implicit lap loads the kernel everywhere, and if a rank lacks the device, it throws on every rank.
  bool right = pass_implicitly(rt, world, chosen, 1);
  const auto start = std::chrono::steady_clock::now();
  right = pass(rt, world, chosen, chosen.laps) && right;
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

  MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_CXX_BOOL, MPI_LAND, MPI_COMM_WORLD);
  if (world.rank() == 0) {
    fmt::print("ring: {} ranks, {}, {}, {} laps of {} bytes: {}, {:.2f} us per hop\n", world.size(),
               chosen.device, chosen.style, chosen.laps, chosen.words() * sizeof(word),
               right ? "token is right" : "token is WRONG",
               elapsed.count() / static_cast<double>(chosen.laps * world.size()));
  }
  return right ? 0 : 1;
}

sidus::settings settings_for(const std::string& device) {
  sidus::settings wanted;
  if (device != "cuda") wanted.cuda_devices = 0;
  wanted.opencl_devices = device == "opencl" ? 1 : 0;
  wanted.opencl_on_cpus = true;  // GPUs come first, so PoCL is taken only where there is nothing else.
  return wanted;
}

/// Returns an exit status if the program should end, with what to say in `message`.
std::optional<int> parse(int argc, char** argv, options& chosen, std::ostream& message) {
  CLI::App app("A token goes round the MPI ranks, and a kernel increments it on each.");
  app.add_option("--device", chosen.device, "Where the kernel runs")
      ->transform(CLI::IsMember({"cpu", "cuda", "opencl"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--style", chosen.style, "How the token is passed")
      ->transform(CLI::IsMember({"blocking", "async", "detached", "implicit"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--laps", chosen.laps, "Times round the ring")
      ->check(CLI::Range(1, 1'000'000'000))
      ->capture_default_str();
  app.add_option("--bytes", chosen.bytes, "The token's size, rounded up to a multiple of 4")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 40))
      ->capture_default_str();
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& problem) {
    return app.exit(problem, message, message);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  options chosen;
  std::ostringstream message;
  std::optional<int> status = parse(argc, argv, chosen, message);

  sidus::runtime rt(settings_for(status ? "cpu" : chosen.device));
  sidus::mpi::cluster world(rt);
  try {
    if (!status) return run(rt, world, chosen);
  } catch (const sidus::no_worker_error& absent) {
    message << "ring: " << absent.what() << '\n';
    status = 1;
  }
  if (world.rank() == 0) fmt::print(*status == 0 ? stdout : stderr, "{}", message.str());
  return *status;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "ring: %s\n", problem.what());
  return 1;
}
