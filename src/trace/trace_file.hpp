#pragma once

// Writes a trace straight into a shared mapping of its file, so that the system keeps every whole record
// however the process ends. A record's first byte is stored last, and until then it reads as the block's end.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sync.hpp"
#include "graph/node.hpp"
#include "trace/format.hpp"

namespace sidus::detail {

class trace_file {
 public:
  /// Makes the directory if need be, and a file in it whose name starts with `stem` and is new. Throws
  /// `error`.
  trace_file(const std::string& directory, const std::string& stem);
  ~trace_file();
  trace_file(const trace_file&) = delete;
  trace_file& operator=(const trace_file&) = delete;

  /// Maps a new block of about this size and returns its room for records, which is zeroed. If the file
  /// cannot grow, it warns once and returns nothing from then on.
  [[nodiscard]] std::span<std::uint8_t> add_block(std::uint32_t stream, std::size_t bytes) noexcept;
  static void unmap(std::span<std::uint8_t> room) noexcept;

 private:
  [[nodiscard]] bool write_at(std::uint64_t offset, const void* bytes, std::size_t count) const;
  void give_up(int cause);

  std::string path_;
  int descriptor_ = -1;
  std::mutex lock_;
  std::uint64_t size_ = trace_format::file_header_bytes;
  std::atomic<bool> full_{false};
};

/// One stream of a file. One thread at a time writes it.
class trace_stream {
 public:
  trace_stream(trace_file& file, std::uint32_t number) : file_(file), number_(number) {}
  ~trace_stream() { trace_file::unmap(block_); }
  trace_stream(const trace_stream&) = delete;
  trace_stream& operator=(const trace_stream&) = delete;

  /// Fields are unsigned numbers, texts, nodes, and times that never go back.
  template <class... Fields>
  void write(trace_format::kind what, const Fields&... fields) {
    if (static_cast<std::size_t>(end_ - next_) < (1 + ... + most_bytes(fields))) [[unlikely]]
      renew();
    std::uint8_t* const first = next_;
    std::uint8_t* at = first + 1;
    ((at = put(at, fields)), ...);
    next_ = at;
    std::atomic_ref(*first).store(static_cast<std::uint8_t>(what), std::memory_order_release);
  }

 private:
  template <class Field>
  static constexpr std::size_t most_bytes(const Field& /*field*/) {
    return 20;
  }
  static std::size_t most_bytes(std::string_view text) {
    return 2 + std::min(text.size(), trace_format::text_limit);
  }

  static std::uint8_t* put(std::uint8_t* at, std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) *at++ = static_cast<std::uint8_t>(number | 0x80);
    *at = static_cast<std::uint8_t>(number);
    return at + 1;
  }
  static std::uint8_t* put(std::uint8_t* at, std::string_view text) {
    text = text.substr(0, trace_format::text_limit);
    return std::ranges::copy(text, put(at, text.size())).out;
  }
  std::uint8_t* put(std::uint8_t* at, clock::time_point now) {
    const nanoseconds since = now - std::exchange(last_time_, now);
    return put(at, static_cast<std::uint64_t>(since.count()));
  }
  std::uint8_t* put(std::uint8_t* at, task_ref task) {
    const auto block = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(task.block) / cache_line);
    return put(put(at, trace_format::fold_sign(block - std::exchange(last_block_, block))), task.generation);
  }

  void renew();

  std::uint8_t* next_ = nullptr;
  std::uint8_t* end_ = nullptr;
  clock::time_point last_time_{};
  std::int64_t last_block_ = 0;

  trace_file& file_;
  const std::uint32_t number_;
  std::span<std::uint8_t> block_;
  std::size_t block_bytes_ = 0;
  /// Takes the records once the file cannot.
  std::vector<std::uint8_t> waste_;
};

}  // namespace sidus::detail
