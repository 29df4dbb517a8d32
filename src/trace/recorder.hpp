#pragma once

// Records what one runtime does, in a file of its own. A runtime that is not traced has no recorder.
//
// Any thread may call any member. Each writes its own stream, so an event takes no lock and shares no line.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "graph/edge_observer.hpp"
#include "trace/trace_file.hpp"

namespace sidus::detail {

inline constexpr memory_id disk_memory{trace_format::disk};

/// When a device or the disk did something, by the host's clock. It is not in the future.
struct time_span {
  clock::time_point begin;
  clock::time_point end;
};

struct copy_note {
  memory_id from{};
  memory_id to{};
  std::size_t bytes = 0;
  /// Tells the handle from others that live at the same time.
  const void* handle = nullptr;
  std::string name{};
};

/// One hop of a message. The sender numbers them.
struct message_id {
  /// What `joined` returned.
  std::uint32_t cluster;
  /// The rank at the other end.
  int peer;
  std::uint64_t number;
};

struct message_note {
  message_id id;
  std::uint64_t bytes;
  std::optional<std::int64_t> tag;
  std::string_view name;
};

class SIDUS_INTERNAL recorder final : public edge_observer {
 public:
  /// Throws `error` if it cannot make its file.
  explicit recorder(const std::string& directory);
  ~recorder();

  // The process

  void describe_workers(int cpu_workers);
  void describe_memory(memory_id memory, processor kind, std::size_t budget, std::string_view name);
  /// Files that share a cluster's identity are one run. Returns this file's number for the cluster.
  [[nodiscard]] std::uint32_t joined(std::uint64_t identity, int rank, int size, int rank_in_job);
  /// This rank has just left a barrier. The meetings of one series follow each other closely.
  void met(std::uint32_t cluster, std::uint32_t series, clock::time_point entered);
  void ended(std::uint64_t tasks);

  // Nodes. The caller holds the node.

  void submitted(node& fresh);
  void ordered(task_ref earlier, task_ref later) noexcept override;
  void began(node& task, std::size_t worker);
  /// Its body waits, and its worker is free until then. `cause` may be null.
  void suspended(node& task);
  void resumed(node& task, task_ref cause);
  void issued(node& task, memory_id device, std::size_t stream);
  void ran(task_ref task, time_span when);
  /// The first call counts: a node may be held up after its work is over.
  void finished(node& task);

  // Data

  void copied(const copy_note& copy, time_span when);
  /// Unless the buffer is gone, its value is on the way home so that it can go.
  void evicted(memory_id memory, const void* handle, bool is_gone);
  /// The bytes may have wrapped, to say that they are given back.
  void charged(memory_id memory, std::size_t bytes);

  // Messages

  void sent(const message_note& message, node& send);
  void relayed(const message_note& message, message_id came_as);
  /// The receive is null unless it has started.
  void arrived(message_id message, node* receive);

  /// Marks the calling thread as waiting while it lives. Only the outermost counts, and the recorder may be
  /// null.
  class waiting {
   public:
    waiting(recorder* trace, bool for_other_ranks) : trace_(trace) {
      if (trace != nullptr) trace->begin_wait(for_other_ranks);
    }
    ~waiting() {
      if (trace_ != nullptr) trace_->end_wait();
    }
    waiting(const waiting&) = delete;
    waiting& operator=(const waiting&) = delete;

   private:
    recorder* trace_;
  };

  /// The same for a copy that the calling thread makes itself.
  class copying {
   public:
    copying(recorder* trace, memory_id from, memory_id to, std::size_t bytes, std::string_view name)
        : trace_(trace) {
      if (trace == nullptr) return;
      copy_ = {from, to, bytes, nullptr, std::string(name)};
      began_ = clock::now();
    }
    ~copying() {
      if (trace_ != nullptr) trace_->copied(copy_, {began_, clock::now()});
    }
    copying(const copying&) = delete;
    copying& operator=(const copying&) = delete;

   private:
    recorder* trace_;
    copy_note copy_;
    clock::time_point began_;
  };

 private:
  struct thread_log;

  [[nodiscard]] thread_log& mine();
  [[nodiscard]] thread_log& enrol();
  void begin_wait(bool for_other_ranks);
  void end_wait();

  const std::uint64_t serial_;
  trace_file file_;

  std::mutex lock_;
  trace_stream description_{file_, 0};
  std::uint32_t clusters_ = 0;
  std::map<const void*, std::unique_ptr<thread_log>> logs_;
};

}  // namespace sidus::detail
