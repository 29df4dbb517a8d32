// CUDA leaves it undefined what happens if memory is freed while another process has it mapped, and that
// process may be slow to let go. So an exported block is never freed, but waits here for its next user.
//
// A block starts with a random tag, which its key repeats. That shows whether a handle from another container
// has opened the right memory.

#include "cuda_sharing.hpp"

#include <cstring>
#include <list>
#include <mutex>
#include <random>

#include "cuda_calls.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t header_bytes = 256;

struct block_name {
  cudaIpcMemHandle_t handle;
  std::uint64_t tag;
};
static_assert(sizeof(block_name) == sizeof(shared_buffer_key::name));

struct exported_block {
  int ordinal;
  std::byte* start;
  /// CUDA's number for the allocation. It changes if the program resets the device.
  unsigned long long allocation;
  shared_buffer_key key;
};

struct idle_blocks {
  std::mutex lock;
  std::list<exported_block> blocks;
};

/// Never destroyed, since a static runtime may stop after it would have been.
idle_blocks& idle() {
  static idle_blocks& all = *new idle_blocks;
  return all;
}

/// 0 if nothing is allocated there.
unsigned long long allocation_at(const void* address) {
  constexpr int buffer_id_attribute = 7;
  unsigned long long number = 0;
  const auto ask = context_calls::all().pointer_attribute;
  return ask != nullptr && ask(&number, buffer_id_attribute, address) == 0 ? number : 0;
}

/// It uses a stream of its own, since the default one would wait for the program's.
bool copy_tag(void* to, const void* from) {
  cudaStream_t stream = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) return false;
  const bool copied =
      cudaMemcpyAsync(to, from, sizeof(block_name::tag), cudaMemcpyDefault, stream) == cudaSuccess &&
      cudaStreamSynchronize(stream) == cudaSuccess;
  cudaStreamDestroy(stream);
  return copied;
}

class exported_buffer final : public shared_buffer {
 public:
  /// The list has one block.
  explicit exported_buffer(std::list<exported_block> block) : block_(std::move(block)) {
    address = block_.front().start + header_bytes;
    key = block_.front().key;
  }
  ~exported_buffer() override {
    const std::lock_guard held(idle().lock);
    idle().blocks.splice(idle().blocks.end(), block_);
  }

 private:
  std::list<exported_block> block_;
};

class mapped_buffer final : public shared_buffer {
 public:
  mapped_buffer(void* start, const shared_buffer_key& named) : start_(start) {
    address = static_cast<std::byte*>(start) + header_bytes;
    key = named;
  }
  ~mapped_buffer() override { cudaIpcCloseMemHandle(start_); }

 private:
  void* start_;
};

std::list<exported_block> take_idle_block(int ordinal, std::size_t bytes) {
  std::list<exported_block> taken;
  const std::lock_guard held(idle().lock);
  std::list<exported_block>& blocks = idle().blocks;
  blocks.remove_if([&](const exported_block& each) {
    return each.ordinal == ordinal && allocation_at(each.start) != each.allocation;
  });
  for (auto each = blocks.begin(); each != blocks.end(); ++each) {
    if (each->ordinal != ordinal || each->key.bytes != bytes) continue;
    taken.splice(taken.end(), blocks, each);
    break;
  }
  return taken;
}

}  // namespace

std::unique_ptr<shared_buffer> allocate_shared_cuda_buffer(int ordinal, std::size_t bytes) {
  std::list<exported_block> block = take_idle_block(ordinal, bytes);
  if (!block.empty()) return std::make_unique<exported_buffer>(std::move(block));

  // CUDA shares whole pages of this size, so a smaller block would expose its neighbours too.
  constexpr std::size_t page = std::size_t{2} << 20;
  void* start = nullptr;
  if (cudaMalloc(&start, (header_bytes + bytes + page - 1) / page * page) != cudaSuccess) return nullptr;
  std::random_device random;
  block_name name{{}, std::uint64_t{random()} << 32 | random()};
  const unsigned long long allocation = allocation_at(start);
  if (allocation == 0 || !copy_tag(start, &name.tag) ||
      cudaIpcGetMemHandle(&name.handle, start) != cudaSuccess) {
    cudaFree(start);
    return nullptr;
  }
  block.push_back({ordinal, static_cast<std::byte*>(start), allocation, {.bytes = bytes}});
  std::memcpy(block.front().key.name.data(), &name, sizeof name);
  return std::make_unique<exported_buffer>(std::move(block));
}

std::unique_ptr<shared_buffer> map_shared_cuda_buffer(const shared_buffer_key& key) {
  block_name name{};
  std::memcpy(&name, key.name.data(), sizeof name);
  void* start = nullptr;
  if (cudaIpcOpenMemHandle(&start, name.handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess)
    return nullptr;
  auto mapped = std::make_unique<mapped_buffer>(start, key);
  std::uint64_t tag = 0;
  if (!copy_tag(&tag, start) || tag != name.tag) return nullptr;
  return mapped;
}

}  // namespace sidus::detail
