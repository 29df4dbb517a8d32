// The work-items of an OpenCL kernel insert their keys into one binary search tree, without locks.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sidus/opencl.hpp>

#include "command_line.hpp"
#include "devices.hpp"

namespace {

using word = std::uint32_t;

struct options {
  std::size_t keys = 200'000;
  std::string atomics = "best";
};

/// Links are indices, with 0 for none. Node 0 has no key, and its first child is the root.
struct node {
  word key;
  word children[2];
};

// A work-item gives its own node a key, and then goes down the tree until it can swap that node into an empty
// link. A swap fails only because another succeeded, so nothing waits for a work-item that is not running.
// A lock could deadlock, as its holder may have to wait for the rest of its warp.
constexpr const char* source = R"(
    #if __OPENCL_C_VERSION__ == 200 || (__OPENCL_C_VERSION__ >= 300 && \
        defined(__opencl_c_atomic_order_acq_rel) && defined(__opencl_c_atomic_scope_device))

    #define ATOMICS 20
    typedef struct { uint key; atomic_uint children[2]; } node;

    void publish(global node* mine, uint key) {
      mine->key = key;
      atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_release, memory_scope_device);
    }
    uint link_if_empty(global node* parent, int side, uint child) {
      uint found = 0;
      atomic_compare_exchange_strong_explicit(&parent->children[side], &found, child, memory_order_relaxed,
                                              memory_order_relaxed, memory_scope_device);
      return found;
    }
    uint key_of(global node* other) {
      atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acquire, memory_scope_device);
      return other->key;
    }

    #else

    #define ATOMICS 12
    typedef struct { uint key; uint children[2]; } node;

    void publish(global node* mine, uint key) {
      atomic_xchg(&mine->key, key);
      mem_fence(CLK_GLOBAL_MEM_FENCE);
    }
    uint link_if_empty(global node* parent, int side, uint child) {
      return atomic_cmpxchg(&parent->children[side], 0u, child);
    }
    // These fences order memory only within a work-group, so a link may be seen before its key. The store of
    // that key has been issued by then, and arrives whether or not its work-item runs again.
    uint key_of(global node* other) {
      mem_fence(CLK_GLOBAL_MEM_FENCE);
      uint key = 0;
      while (key == 0) key = atomic_cmpxchg(&other->key, 0u, 0u);
      return key;
    }

    #endif

    kernel void insert(global const uint* keys, uint count, global node* nodes, global uint* atomics) {
      const uint mine = get_global_id(0) + 1;
      if (mine == 1) *atomics = ATOMICS;
      if (mine > count) return;
      const uint key = keys[mine - 1];
      publish(&nodes[mine], key);
      uint at = link_if_empty(&nodes[0], 0, mine);
      while (at != 0) at = link_if_empty(&nodes[at], key > key_of(&nodes[at]), mine);
    })";

/// The program in the first of these versions of OpenCL C that the device can build.
sidus::opencl_program build(sidus::opencl_queue& queue, const std::vector<std::string>& versions) {
  for (std::size_t v = 0;; ++v) {
    try {
      auto program = sidus::opencl_program::from_string(source, "-cl-std=CL" + versions[v]);
      static_cast<void>(queue.kernel(program, "insert"));
      return program;
    } catch (const sidus::error&) {
      if (v + 1 == versions.size()) throw;
    }
  }
}

/// Throws unless a walk from left to right meets exactly the keys from 1 up. Returns the tree's height.
std::size_t check(sidus::view<const node> nodes) {
  struct step {
    word at;
    std::size_t depth;
  };
  std::vector<step> path;
  std::size_t met = 0;
  std::size_t height = 0;
  for (step next{nodes[0].children[0], 1}; next.at != 0 || !path.empty();) {
    if (next.at >= nodes.size() || next.depth > nodes.size()) {
      throw std::runtime_error("the links do not form a tree");
    }
    if (next.at != 0) {
      height = std::max(height, next.depth);
      path.push_back(next);
      next = {nodes[next.at].children[0], next.depth + 1};
    } else {
      const node& visited = nodes[path.back().at];
      if (visited.key != ++met) {
        throw std::runtime_error(fmt::format("the tree has key {} where {} belongs", visited.key, met));
      }
      next = {visited.children[1], path.back().depth + 1};
      path.pop_back();
    }
  }
  if (met != nodes.size() - 1) {
    throw std::runtime_error(fmt::format("the tree has {} of the {} keys", met, nodes.size() - 1));
  }
  return height;
}

void run(const options& given) {
  sidus::runtime rt(examples::choose_device("opencl", sidus::processor::opencl).settings());
  const std::string device = examples::require_device(rt, sidus::processor::opencl);
  const auto keys = rt.vector<word>("keys", given.keys);
  const auto nodes = rt.vector<node>("nodes", given.keys + 1);
  const auto atomics = rt.value<word>("atomics");

  rt.submit("shuffle", write(keys), [](sidus::view<word> keys) {
    std::iota(keys.begin(), keys.end(), word{1});
    std::ranges::shuffle(keys, std::mt19937());
  });
  rt.submit("clear", write(nodes), [](sidus::view<node> nodes) { std::ranges::fill(nodes, node{}); });

  std::vector<std::string> versions{"3.0", "2.0", "1.2"};
  if (given.atomics == "1.2") versions = {"1.2"};
  rt.submit("insert", read(keys), read_write(nodes), write(atomics),
            sidus::on_opencl([versions](sidus::opencl_queue& queue, auto keys, auto nodes, auto atomics) {
              const sidus::opencl_range items((keys.size() + 63) / 64 * 64);
              queue.launch(build(queue, versions), "insert", items.in_groups(64), keys,
                           static_cast<word>(keys.size()), nodes, atomics);
            }));
  rt.wait();

  const auto used = rt.acquire(read(atomics));
  fmt::print("{} keys inserted with OpenCL C {}.{} atomics, on {}\n", given.keys, *used / 10, *used % 10,
             device);
  const auto tree = rt.acquire(read(nodes));
  fmt::print("a search tree of height {}, with every key once\n", check(tree));
}

}  // namespace

int main(int argc, char** argv) try {
  options given;
  std::string device = "opencl";
  examples::command_line line("tree_insert", "Builds a binary search tree with OpenCL's atomics.");
  line.choice("--device", device, {"best", "opencl"}, "Either means a GPU if OpenCL has one");
  line.number("--keys", given.keys, 1, 100'000'000, "How many keys, and work-items");
  line.choice("--atomics", given.atomics, {"best", "1.2"}, "The best are 2.0's, if the device has them");
  if (const auto help = line.parse(argc, argv)) {
    fmt::print("{}", *help);
  } else {
    run(given);
  }
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "tree_insert: %s\n", problem.what());
  return 1;
}
