#include "support/simulated_device.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <vector>

#include "runtime/engine.hpp"

namespace sidus::test {
namespace {

using detail::copy_region;
using detail::event;

class simulated_stream;

thread_local bool on_simulated_device = false;

bool goes_wrong(const simulation& world, hazard kind) { return world.fails && world.fails(kind); }

template <class T>
T combined(detail::arithmetic::function what, T left, T right) {
  using enum detail::arithmetic::function;
  if (what == sum) return static_cast<T>(left + right);
  if (what == product) return static_cast<T>(left * right);
  return what == minimum ? std::min(left, right) : std::max(left, right);
}

/// The real one, but that its allocations are counted and may fail.
class unreliable_host final : public detail::device {
 public:
  unreliable_host(simulation& world, std::unique_ptr<device> real)
      : device(real->info), world_(world), real_(std::move(real)) {}

  void* allocate(std::size_t bytes) noexcept override {
    if (goes_wrong(world_, hazard::host_allocation)) return nullptr;
    ++world_.live_allocations;
    return real_->allocate(bytes);
  }
  void free(void* buffer) noexcept override {
    if (buffer != nullptr) --world_.live_allocations;
    real_->free(buffer);
  }

 private:
  simulation& world_;
  std::unique_ptr<device> real_;
};

/// A file in memory, which other processes open through /proc.
class mapped_file final : public detail::shared_buffer {
 public:
  static std::unique_ptr<shared_buffer> create(simulation& world, std::size_t bytes) {
    const int file = memfd_create("simulated device", MFD_CLOEXEC);
    std::unique_ptr<mapped_file> made(new mapped_file(world, file));
    if (ftruncate(file, static_cast<off_t>(bytes)) != 0 || !made->map(bytes, PROT_WRITE)) return nullptr;
    const file_name name{getpid(), file, made->inode()};
    std::memcpy(made->key.name.data(), &name, sizeof name);
    return made;
  }
  static std::unique_ptr<shared_buffer> open(simulation& world, const detail::shared_buffer_key& key) {
    file_name name{};
    std::memcpy(&name, key.name.data(), sizeof name);
    const std::string path = "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.file);
    struct stat about {};
    if (stat(path.c_str(), &about) != 0 || about.st_ino != name.inode) return nullptr;
    std::unique_ptr<mapped_file> made(new mapped_file(world, ::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
    if (!made->map(key.bytes, 0)) return nullptr;
    made->key = key;
    return made;
  }
  ~mapped_file() override {
    if (address != nullptr) munmap(address, key.bytes);
    close(file_);
    --world_.live_allocations;
  }

 private:
  struct file_name {
    pid_t process;
    int file;
    ino_t inode;
  };

  mapped_file(simulation& world, int file) : world_(world), file_(file) { ++world.live_allocations; }
  [[nodiscard]] ino_t inode() const {
    struct stat about {};
    return fstat(file_, &about) == 0 ? about.st_ino : 0;
  }
  bool map(std::size_t bytes, int rights) {
    void* const start = mmap(nullptr, bytes, PROT_READ | rights, MAP_SHARED, file_, 0);
    address = start != MAP_FAILED ? start : nullptr;
    key.bytes = bytes;
    return address != nullptr;
  }

  simulation& world_;
  int file_;
};

class simulated_device final : public detail::accelerator {
 public:
  simulated_device(simulation& shared, int index)
      : accelerator({.kind = processor::cuda,
                     .name = "simulated device " + std::to_string(index),
                     .product = "simulated",
                     .memory_bytes = shared.memories.empty()
                                         ? std::numeric_limits<std::size_t>::max()
                                         : shared.memories.at(static_cast<std::size_t>(index)),
                     .has_fences = shared.has_fences,
                     .has_graphs = true}),
        world(shared),
        number(index),
        random_(shared.seed + static_cast<unsigned>(index)) {}

  void start() override { on_simulated_device = true; }
  void while_current(const std::function<void()>& function) override {
    const detail::scoped_flag current(has_simulated_context);
    function();
  }
  std::unique_ptr<detail::stream> open_stream() override;
  bool connect(accelerator& /*peer*/) override { return world.connected; }
  std::unique_ptr<detail::shared_buffer> allocate_shared(std::size_t bytes) override {
    return world.shares_memory ? mapped_file::create(world, bytes) : nullptr;
  }
  std::unique_ptr<detail::shared_buffer> map_shared(const detail::shared_buffer_key& key) override {
    return world.maps_memory ? mapped_file::open(world, key) : nullptr;
  }
  [[nodiscard]] bool owns(void* address) {
    const std::lock_guard held(lock_);
    const auto next = buffers_.upper_bound(address);
    return next != buffers_.begin() &&
           std::less<void*>{}(address,
                              static_cast<std::byte*>(std::prev(next)->first) + std::prev(next)->second);
  }

  void* allocate(std::size_t bytes) noexcept override {
    const std::lock_guard held(lock_);
    const std::size_t capacity =
        number + 1 == world.devices ? world.capacity_of_last.value_or(world.capacity) : world.capacity;
    if (bytes > capacity - used_ || (world.refuse_one_in != 0 && ++requests_ % world.refuse_one_in == 0))
      return nullptr;
    if (goes_wrong(world, hazard::device_allocation)) return nullptr;
    void* buffer = poisoned(buffers_, bytes);
    if (buffer == nullptr) return nullptr;
    used_ += bytes;
    ++world.allocations;
    return buffer;
  }
  void free(void* buffer) noexcept override {
    const std::lock_guard held(lock_);
    used_ -= release(buffers_, buffer);
  }
  void* allocate_pinned(std::size_t bytes) noexcept override {
    const std::lock_guard held(lock_);
    return world.can_pin && !goes_wrong(world, hazard::pinned_allocation) ? poisoned(pinned_, bytes)
                                                                          : nullptr;
  }
  void free_pinned(void* memory) noexcept override {
    const std::lock_guard held(lock_);
    release(pinned_, memory);
  }
  bool copies_directly(const void* /*memory*/, std::size_t /*bytes*/) override { return world.direct; }
  bool pin(void* /*memory*/, std::size_t /*bytes*/) noexcept override {
    world.pinned_blocks += world.can_pin ? 1 : 0;
    return world.can_pin;
  }
  void unpin(void* /*memory*/) noexcept override { --world.pinned_blocks; }
  bool holds(const void* address) override { return !world.holds || world.holds(number, address); }
  bool has_reached(detail::event recorded) override {
    const auto& state = *static_cast<const test::simulated_event*>(recorded);
    if (state.faulty) throw detail::device_fault("the simulation says so");
    return state.complete;
  }

  /// Runs a few operations, from streams drawn at random.
  void tick();
  /// Throws if the operation fails, or the device has.
  void risk(hazard kind) {
    faulted = faulted || goes_wrong(world, kind);
    if (faulted) throw detail::device_fault("the simulation says so");
  }

  simulation& world;
  const int number;
  std::vector<simulated_stream*> streams;
  bool faulted = false;
  /// Guards those two and all the streams' work, since any stream may run any other's.
  std::recursive_mutex turn;

 private:
  using allocations = std::map<void*, std::size_t>;

  void* poisoned(allocations& list, std::size_t bytes) {
    void* memory = std::memset(std::aligned_alloc(256, bytes), 0xDB, bytes);
    try {
      list.emplace(memory, bytes);
    } catch (const std::bad_alloc&) {
      std::free(memory);
      return nullptr;
    }
    ++world.live_allocations;
    return memory;
  }
  std::size_t release(allocations& list, void* memory) {
    const std::size_t bytes = list.extract(memory).mapped();
    std::free(std::memset(memory, 0xDD, bytes));
    --world.live_allocations;
    return bytes;
  }

  std::mt19937 random_;
  std::mutex lock_;
  allocations buffers_;
  allocations pinned_;
  std::size_t used_ = 0;
  unsigned requests_ = 0;
};

class simulated_stream final : public detail::stream {
 public:
  explicit simulated_stream(simulated_device& device) : device_(device) {
    const std::lock_guard held(device.turn);
    device.streams.push_back(this);
  }
  ~simulated_stream() override {
    const std::lock_guard held(device_.turn);
    std::erase(device_.streams, this);
  }

  void upload(const copy_region& region) override { copy_rows(region, true); }
  void download(const copy_region& region) override { copy_rows(region, false); }
  void copy_on_device(const detail::buffer_copy& region) override {
    const std::lock_guard held(device_.turn);
    device_.risk(hazard::copy);
    ++(device_.owns(region.from.buffer) ? device_.world.local_copies : device_.world.peer_copies);
    spend(region.rows * region.row_bytes);
    add([region] {
      for (std::size_t row = 0; row != region.rows; ++row) {
        const auto start = [row](const detail::buffer_copy::side& side) {
          return static_cast<std::byte*>(side.buffer) + side.offset + row * side.pitch;
        };
        std::memcpy(start(region.to), start(region.from), region.row_bytes);
      }
    });
  }
  void fill(void* buffer, std::span<const std::byte> pattern, std::size_t count) override {
    add_own_kernel([buffer, count, bytes = std::vector(pattern.begin(), pattern.end())] {
      for (std::size_t index = 0; index != count; ++index)
        std::ranges::copy(bytes, static_cast<std::byte*>(buffer) + index * bytes.size());
    });
  }
  void combine(detail::arithmetic how, void* into, void* from, std::size_t count) override {
    add_own_kernel([=] {
      detail::visit_number(how.type, [&]<class T>(T) {
        for (std::size_t index = 0; index != count; ++index) {
          T& left = static_cast<T*>(into)[index];
          left = combined(how.what, left, static_cast<T*>(from)[index]);
        }
      });
    });
  }
  std::unique_ptr<detail::captured_work> capture(const std::function<bool()>& enqueue) override {
    const std::lock_guard held(device_.turn);
    auto made = std::make_unique<graph>(*this);
    work_.swap(made->work);
    const bool is_whole = enqueue();
    work_.swap(made->work);
    return is_whole ? std::move(made) : nullptr;
  }
  void* body_queue() override { return static_cast<cuda_queue*>(&queue_); }

  event record(bool /*timed*/) override {
    const std::lock_guard held(device_.turn);
    device_.risk(hazard::event);
    auto mark = std::make_shared<moment>(moment{false, time_});
    add([mark] { mark->reached = true; });
    return new flag(mark);
  }
  void wait(event other) override {
    const std::lock_guard held(device_.turn);
    device_.risk(hazard::event);
    ++device_.world.stream_waits;
    work_.emplace_back([mark = *static_cast<flag*>(other)] { return mark->reached; });
  }
  void fence() override {
    const std::lock_guard held(device_.turn);
    const std::unique_ptr<flag> so_far(static_cast<flag*>(record(false)));
    for (simulated_stream* each : device_.streams) each->wait(so_far.get());
    ++device_.world.fences;
  }
  bool finished(event recorded) override {
    const std::lock_guard held(device_.turn);
    if (device_.world.broken || device_.faulted) {
      ++device_.world.failed_polls;
      throw detail::device_fault("the simulation says so");
    }
    ++device_.world.polls;
    device_.tick();
    return (*static_cast<flag*>(recorded))->reached;
  }
  std::chrono::nanoseconds between(event start, event end) override {
    return (*static_cast<flag*>(end))->time - (*static_cast<flag*>(start))->time;
  }
  void recycle(event recorded, bool /*timed*/) noexcept override { delete static_cast<flag*>(recorded); }
  void drain() noexcept override {
    const std::lock_guard held(device_.turn);
    const simulation& world = device_.world;
    while (!work_.empty() && !device_.faulted && !world.broken && !world.frozen && !world.kernels_frozen &&
           world.downloads_allowed > 0)
      device_.tick();
    work_.clear();
  }

  void step() {
    if (!work_.empty() && work_.front()()) work_.pop_front();
  }

 private:
  struct moment {
    bool reached;
    std::chrono::nanoseconds time;
  };
  using flag = std::shared_ptr<moment>;

  struct graph final : detail::captured_work {
    explicit graph(simulated_stream& captured_on) : owner(captured_on) {}
    void launch() override {
      const std::lock_guard held(owner.device_.turn);
      owner.device_.risk(hazard::copy);
      owner.work_.insert(owner.work_.end(), work.begin(), work.end());
    }

    simulated_stream& owner;
    std::deque<std::function<bool()>> work;
  };

  class queue final : public simulated_queue {
   public:
    explicit queue(simulated_stream& owner) : owner_(owner) {}
    void enqueue(std::function<void()> kernel) override {
      simulated_device& device = owner_.device_;
      const std::lock_guard held(device.turn);
      if (goes_wrong(device.world, hazard::launch)) throw error("the simulation refuses the launch");
      if (goes_wrong(device.world, hazard::kernel)) kernel = [&device] { device.faulted = true; };
      owner_.work_.emplace_back([&world = owner_.device_.world] { return !world.kernels_frozen; });
      owner_.add(std::move(kernel));
      ++owner_.device_.world.kernels_enqueued;
      charge(std::chrono::microseconds(1));
    }
    void charge(std::chrono::nanoseconds length) override { owner_.time_ += length; }
    [[nodiscard]] int device() const override { return owner_.device_.number; }
    CUstream_st* stream() override { return nullptr; }
    cublasContext* cublas() override { return nullptr; }
    cusolverDnContext* cusolver() override { return nullptr; }

   private:
    simulated_stream& owner_;
  };

  void add(std::function<void()> operation) {
    work_.emplace_back([operation = std::move(operation)] {
      operation();
      return true;
    });
  }

  void add_own_kernel(std::function<void()> kernel) {
    const std::lock_guard held(device_.turn);
    device_.risk(hazard::copy);
    queue_.charge(std::chrono::microseconds(1));
    add(std::move(kernel));
  }

  void spend(std::size_t bytes) {
    const simulation& world = device_.world;
    time_ += std::chrono::nanoseconds(static_cast<std::int64_t>(
        world.copy_latency_ns + static_cast<double>(bytes) / world.copy_bytes_per_ns));
  }

  void copy_rows(const copy_region& region, bool up) {
    const std::lock_guard held(device_.turn);
    device_.risk(hazard::copy);
    ++(up ? device_.world.uploads : device_.world.downloads);
    spend(region.rows * region.row_bytes);
    if (!up)
      work_.emplace_back(
          [&allowed = device_.world.downloads_allowed] { return allowed > 0 && allowed-- > 0; });
    add([region, up] {
      for (std::size_t row = 0; row != region.rows; ++row) {
        std::byte* there =
            static_cast<std::byte*>(region.buffer) + region.buffer_offset + row * region.buffer_pitch;
        std::byte* here = region.host + row * region.host_pitch;
        if (up) std::memcpy(there, here, region.row_bytes);
        // Nobody can tell if a device stores a byte that is there already, so neither should a sanitizer.
        for (std::size_t at = 0; !up && at != region.row_bytes; ++at) {
          if (here[at] != there[at]) here[at] = there[at];
        }
      }
    });
  }

  simulated_device& device_;
  queue queue_{*this};
  std::chrono::nanoseconds time_{};
  /// Each returns false while it must wait.
  std::deque<std::function<bool()>> work_;
};

std::unique_ptr<detail::stream> simulated_device::open_stream() {
  return std::make_unique<simulated_stream>(*this);
}

void simulated_device::tick() {
  for (auto steps = random_() % 6; steps != 0 && !world.frozen && !faulted; --steps)
    streams[random_() % streams.size()]->step();
}

}  // namespace

std::unique_ptr<detail::accelerator> simulate_device(simulation& world) {
  return std::make_unique<simulated_device>(world, 0);
}

std::unique_ptr<runtime> simulate(simulation& world, settings wanted) {
  wanted.cuda_devices = world.devices;
  wanted.opencl_devices = 0;
  if (!wanted.model_directory) wanted.store_models = false;
  detail::driver_set drivers;
  drivers[static_cast<std::size_t>(processor::cuda)] = [&](const settings& /*wanted*/,
                                                           detail::discovery& found) {
    for (int index = 0; index != world.devices; ++index) {
      found.devices.push_back(std::make_unique<simulated_device>(world, index));
    }
  };
  if (world.fails) {
    drivers[static_cast<std::size_t>(processor::cpu)] = [&](const settings& given, detail::discovery& found) {
      detail::discover_cpu(given, found);
      found.devices[0] = std::make_unique<unreliable_host>(world, std::move(found.devices[0]));
    };
  }
  detail::start_hooks hooks;
  hooks.change_plan = [&](detail::core_plan& plan) { plan.lent.count = world.lent_cores; };
  // NOLINTNEXTLINE(modernize-make-unique): a runtime cannot be moved.
  return std::unique_ptr<runtime>(
      new runtime(detail::door::make<runtime>(detail::engine::start(wanted, drivers, hooks))));
}

}  // namespace sidus::test

#ifdef HAVE_CUDA
// After each CUDA body, Sidus asks the program's CUDA runtime for launch errors, and without a GPU it always
// has one. The linker routes the question here. NOLINTBEGIN(bugprone-reserved-identifier): the names are the
// linker's.
extern "C" int __real_cudaGetLastError();
extern "C" int __wrap_cudaGetLastError() {
  return sidus::test::on_simulated_device ? 0 : __real_cudaGetLastError();
}
// NOLINTEND(bugprone-reserved-identifier)
#endif
