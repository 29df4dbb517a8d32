#pragma once

// Keeps a handle's copies coherent.
//
// data::status has a bit for each memory that holds the value. The graph keeps a writer apart from all other
// accesses, so the bits change in two ways only: a reader adds its memory, or a writer leaves only its own. A
// device sets its bit when it issues the kernel or the upload, since everything that it does later is ordered
// behind that in its streams. The host's bit is set only once the bytes are there.
//
// Values move between devices through the host. A write-back is not a node of the graph, and may outlive the
// reader that asked for it. So while one is `homebound`, nothing else writes or frees the host buffer, and a
// writer on a device makes it stale. A node that needs it to land waits in the handle's list.

#include <cstddef>
#include <memory>
#include <vector>

#include "data/buffer_pool.hpp"
#include "data/data.hpp"
#include "driver/driver.hpp"
#include "graph/failure.hpp"

namespace sidus::detail {

/// The hook through which coherence reaches a device. Any thread may call it.
class device_memory {
 public:
  /// Copies the replica to the host buffer, then calls `coherence::land`.
  virtual void request_write_back(data& target) = 0;
  virtual void free_buffer(void* buffer) = 0;

 protected:
  ~device_memory() = default;
};

class coherence {
 public:
  coherence(device& host, failure_log& failures) : host_(host), failures_(failures) {}

  /// Both come before the first handle. The first device added is memory 1.
  void add_device(device_memory& memory) { devices_.push_back(&memory); }
  /// Makes the host buffers that Sidus allocates pinned, up to a limit.
  void pin_with(accelerator& pinner, std::size_t limit_bytes);

  /// Frees the pinned memory. No handle has a buffer any more.
  void stop() { pinned_.reset(); }

  /// `borrowed` is the caller's memory, or null.
  void adopt(data& fresh, bool is_borrowed, void* borrowed) const;
  /// Frees every buffer that Sidus allocated. The caller is the handle's last writer, gathered on the host.
  void free_buffers(data& target);

  /// Whether the host can use the handle as it is.
  [[nodiscard]] static bool usable_on_host(node_access access) {
    // Acquire: pairs with the change that made the host a holder, and so with the bytes and their address.
    const std::uint32_t status = data_of(access).status.load(std::memory_order_acquire);
    if (access.writes()) return status == data::on_host;
    return (status & data::on_host) != 0 || access.repeats();
  }

  struct gathered {
    /// The node waits for a write-back, and is no longer the caller's.
    bool waiting = false;
    failure_ptr failed_input{};
  };
  /// Sees to it that each value that the node reads is in `memory` or on the host, and that the host buffers
  /// that it writes are free. Call it again for a node that `land` returns.
  [[nodiscard]] gathered gather(node& task, memory_id memory);

  /// A gathered writer makes the host the only holder. Throws `error` if there is no memory for it.
  void claim_host(data& target);
  static void claim_device(data& target, memory_id memory);
  static void add_holder(data& target, memory_id memory);
  static void spoil(data& target, const failure_ptr& why);
  [[nodiscard]] static failure_ptr failure_of(data& target);

  /// Lets a device write back a value that nobody waits for yet. If true, it must, and then call `land`.
  [[nodiscard]] bool begin_write_back(data& target);
  [[nodiscard]] static bool write_back_is_stale(data& target);
  /// Ends a write-back; a `problem` means that the value is lost. Returns the nodes that waited. The handle
  /// may be gone afterwards.
  [[nodiscard]] node_list land(data& target, std::string_view problem = {});

 private:
  gathered demand(node_access access, memory_id memory, node* waiter);
  [[nodiscard]] bool allocate_host(data& target);

  device& host_;
  failure_log& failures_;
  std::vector<device_memory*> devices_;
  std::unique_ptr<buffer_pool> pinned_;
};

}  // namespace sidus::detail
