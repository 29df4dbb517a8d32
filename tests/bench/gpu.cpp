// Costs of the CUDA path.
// usage: gpu chain|raw-chain [tasks]; gpu cholesky|raw-cholesky [order] [tile]; gpu raw-copy [MiB];
//        mpirun -np 2 --map-by slot:PE=4 gpu ring|raw-ring [laps] [words]

#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include <sidus/cuda.hpp>

#include "ranked.hpp"
#include "routines.hpp"

void launch_bump(cudaStream_t stream, std::uint64_t* x);

namespace {

using namespace probe;
using word = std::uint64_t;

template <class T>
using cuda_array = std::unique_ptr<T[], decltype(&cudaFree)>;

template <class T>
cuda_array<T> allocate(std::size_t count, bool on_host) {
  void* memory = nullptr;
  check((on_host ? cudaMallocHost : cudaMalloc)(&memory, count * sizeof(T)) == cudaSuccess);
  return {static_cast<T*>(memory), on_host ? cudaFreeHost : cudaFree};
}

/// Dependent one-thread kernels; on several ranks the buffer moves on after each. Seconds per kernel.
double ring(job& me, long laps, std::size_t words) {
  const long hops = laps * me.size;
  const std::size_t bytes = sizeof(word) * words;
  const auto count = static_cast<int>(words);
  const cuda_array<word> host = allocate<word>(words, true);
  const cuda_array<word> device = allocate<word>(words, false);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream) == cudaSuccess);
  launch_bump(stream, device.get());
  check(cudaMemset(device.get(), 0, bytes) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  std::fill_n(host.get(), words, 0);
  sidus::handle<word> token;
  if (!me.raw()) token = me.rt().vector("token", host.get(), words);

  const auto raw_hop = [&](bool in, bool out, bool last) {
    if (in) MPI_Recv(host.get(), count, MPI_UINT64_T, me.previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (in) cudaMemcpyAsync(device.get(), host.get(), bytes, cudaMemcpyHostToDevice, stream);
    launch_bump(stream, device.get());
    if (out || last) {
      cudaMemcpyAsync(host.get(), device.get(), bytes, cudaMemcpyDeviceToHost, stream);
      check(cudaStreamSynchronize(stream) == cudaSuccess);
    }
    if (out) MPI_Send(host.get(), count, MPI_UINT64_T, me.next(), 0, MPI_COMM_WORLD);
  };
  const double elapsed = job::timed([&] {
    for (long hop = me.rank; hop < hops; hop += me.size) {
      const bool in = me.size > 1 && hop != 0;
      const bool out = me.size > 1 && hop + 1 != hops;
      if (me.raw()) {
        raw_hop(in, out, hop + 1 == hops);
        continue;
      }
      if (in) me.world().receive_detached(token, me.previous(), hop);
      me.rt().submit("bump", read_write(token),
                     sidus::on_cuda([](sidus::cuda_queue& queue, sidus::view<word> value) {
                       launch_bump(queue.stream(), value.data());
                     }));
      if (out) me.world().send_detached(token, me.next(), hop + 1);
    }
    if (!me.raw()) me.world().wait();
    token = {};
  });
  check(me.next() != 0 || host[0] == static_cast<word>(hops));
  cudaStreamDestroy(stream);
  return elapsed / static_cast<double>(hops);
}

/// Bytes a second from pinned memory to the device, with nothing else on the link.
double copy_rate(std::size_t bytes) {
  constexpr int copies = 200;
  const cuda_array<char> host = allocate<char>(bytes, true);
  const cuda_array<char> device = allocate<char>(bytes, false);
  std::fill_n(host.get(), bytes, 1);
  check(cudaMemcpy(device.get(), host.get(), bytes, cudaMemcpyHostToDevice) == cudaSuccess);
  const double start = now();
  for (int copy = 0; copy != copies; ++copy)
    cudaMemcpyAsync(device.get(), host.get(), bytes, cudaMemcpyHostToDevice);
  check(cudaDeviceSynchronize() == cudaSuccess);
  return copies * static_cast<double>(bytes) / (now() - start);
}

/// cuSOLVER's workspace, one for each stream.
class factoriser {
 public:
  void operator()(cusolverDnHandle_t solver, double* a, int order) {
    const std::lock_guard held(lock_);
    auto found = spaces_.find(solver);
    if (found == spaces_.end()) found = spaces_.emplace(solver, allocate<double>(words + 1, false)).first;
    double* work = found->second.get();
    check(cusolverDnDpotrf(solver, CUBLAS_FILL_MODE_LOWER, order, a, order, work, words,
                           reinterpret_cast<int*>(work + words)) == CUSOLVER_STATUS_SUCCESS);
  }

 private:
  static constexpr int words = 1 << 24;
  std::mutex lock_;
  std::map<cusolverDnHandle_t, cuda_array<double>> spaces_;
};

/// The lower tiles of a matrix, packed in pinned memory.
struct tiled_lower {
  long order;
  long tile;
  long tiles = order / tile;
  cuda_array<double> words =
      allocate<double>(static_cast<std::size_t>(tile * tile * tiles * (tiles + 1) / 2), true);

  /// By columns, which is the order in which tiles become final.
  [[nodiscard]] std::size_t index(long i, long j) const {
    return static_cast<std::size_t>(j * tiles - j * (j + 1) / 2 + i);
  }
  [[nodiscard]] double* tile_at(std::size_t at) const {
    return words.get() + static_cast<long>(at) * tile * tile;
  }
  [[nodiscard]] double& at(long i, long j) const {
    return tile_at(index(i / tile, j / tile))[j % tile * tile + i % tile];
  }
  [[nodiscard]] double entry(long i, long j) const {
    const word noise = mix(static_cast<word>(i + 1), static_cast<word>(j + 1) << 32) >> 11;
    return static_cast<double>(i == j ? order : 0) + static_cast<double>(noise) * 0x1p-53;
  }
  void fill() const {
    constexpr long threads = 8;
    std::vector<std::jthread> fillers;
    fillers.reserve(threads);
    for (long first = 0; first != threads; ++first) {
      fillers.emplace_back([this, first] {
        for (long j = first; j < order; j += threads) {
          for (long i = j; i != order; ++i) at(i, j) = entry(i, j);
        }
      });
    }
  }
};

/// One cuSOLVER call on a matrix that is already on the device; its copies are not timed.
double raw_cholesky(const tiled_lower& a, factoriser& factor) {
  const auto count = static_cast<std::size_t>(a.order * a.order);
  const cuda_array<double> device = allocate<double>(count, false);
  static cusolverDnHandle_t solver = nullptr;
  check(solver != nullptr || cusolverDnCreate(&solver) == CUSOLVER_STATUS_SUCCESS);
  check(cudaMemcpy(device.get(), a.words.get(), count * sizeof(double), cudaMemcpyHostToDevice) ==
        cudaSuccess);
  const double start = now();
  factor(solver, device.get(), static_cast<int>(a.order));
  check(cudaDeviceSynchronize() == cudaSuccess);
  const double elapsed = now() - start;
  check(cudaMemcpy(a.words.get(), device.get(), count * sizeof(double), cudaMemcpyDeviceToHost) ==
        cudaSuccess);
  return elapsed;
}

/// Host memory to host memory, with the batch bodies of the example `solve`.
double tiled_cholesky(sidus::runtime& rt, const tiled_lower& a, factoriser& factor) {
  using sidus::cuda_queue, sidus::on_cuda, sidus::on_cuda_batch, sidus::priority;
  const auto n = static_cast<int>(a.tile);
  const sidus::kernel potrf{
      "potrf", on_cuda([&factor, n](cuda_queue& q, auto d) { factor(q.cusolver(), d.data(), n); })};
  const sidus::kernel trsm{"trsm", on_cuda_batch(examples::cholesky::solve_gpu_routines.trsm)};
  const sidus::kernel syrk{"syrk", on_cuda_batch(examples::cholesky::solve_gpu_routines.syrk)};
  const sidus::kernel gemm{"gemm", on_cuda_batch(examples::cholesky::solve_gpu_routines.gemm)};

  const auto tiles = static_cast<int>(a.tiles);
  const auto side = static_cast<std::size_t>(a.tile);
  std::vector<sidus::handle<double, 2>> handles(a.index(tiles - 1, tiles - 1) + 1);
  for (std::size_t at = 0; at != handles.size(); ++at)
    handles[at] = rt.matrix("A", a.tile_at(at), side, side, side);
  const auto h = [&](int i, int j) -> const auto& { return handles[a.index(i, j)]; };
  const double start = now();
  for (int k = 0, top = 2 * tiles; k != tiles; ++k) {
    rt.submit(potrf, priority(top - 2 * k), read_write(h(k, k)));
    for (int i = k + 1; i != tiles; ++i)
      rt.submit(trsm, priority(top - k - i), read(h(k, k)), read_write(h(i, k)));
    for (int j = k + 1; j != tiles; ++j) {
      rt.submit(syrk, priority(top - 2 * j), read(h(j, k)), read_write(h(j, j)));
      for (int i = j + 1; i != tiles; ++i) {
        rt.submit(gemm, priority(top - i - j), read(h(i, k)), read(h(j, k)), read_write(h(i, j)));
      }
    }
    for (int i = k; i != tiles; ++i) rt.wont_use(h(i, k));
  }
  for (auto& finished : handles) finished = {};
  rt.wait();
  return now() - start;
}

/// Seconds for the second of two factorisations.
double cholesky(job& me, long order, long tile) {
  check(order > 0 && tile > 0 && order % tile == 0);
  const tiled_lower a{order, me.raw() ? order : tile};
  factoriser factor;
  double elapsed = 0;
  for (int run = 0; run != 2; ++run) {
    a.fill();
    elapsed = me.raw() ? raw_cholesky(a, factor) : tiled_cholesky(me.rt(), a, factor);
  }
  for (word sample = 0; sample != 500; ++sample) {
    const auto i = static_cast<long>(mix(sample, 3) % static_cast<word>(order));
    const auto j = sample % 2 != 0 ? i : static_cast<long>(mix(sample, 5) % static_cast<word>(i + 1));
    double sum = 0;
    for (long c = 0; c <= j; ++c) sum += a.at(i, c) * a.at(j, c);
    check(std::fabs(sum - a.entry(i, j)) < 1e-12 * static_cast<double>(order));
  }
  return elapsed;
}

}  // namespace

int main(int argc, char** argv) {
  const command_line given(argc, argv);
  job me(given.raw());
  if (given.what() == "cholesky") {
    const long order = given.number(0, 32768);
    const double teraflop = 1e-12 * std::pow(static_cast<double>(order), 3) / 3;
    std::printf("%s %.1f TFLOP/s\n", given.name(), teraflop / cholesky(me, order, given.number(1, 2048)));
    return 0;
  }
  if (given.what() == "copy" && given.raw()) {
    std::printf("%s %.1f GB/s\n", given.name(),
                1e-9 * copy_rate(static_cast<std::size_t>(given.number(0, 64)) << 20));
    return 0;
  }
  check(given.what() == "chain" || given.what() == "ring");
  const long laps = given.number(0, given.what() == "chain" ? 50'000 : 500);
  const double seconds = ring(me, laps, static_cast<std::size_t>(given.number(1, 1)));
  if (me.rank == 0) std::printf("%s %.2f us/kernel\n", given.name(), 1e6 * seconds);
}
