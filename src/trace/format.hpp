#pragma once

// The trace format, which docs/tracing.md describes in full. A change to anything here is a new version.
//
// A file is a header and a row of blocks. Each block belongs to one stream: stream 0 describes the process,
// and every other holds the events of one thread. A record is a kind and then its fields; kind 0 ends a
// block.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sidus::detail::trace_format {

inline constexpr std::string_view magic = "SIDUSTRC";
inline constexpr std::string_view extension = ".sidus";
inline constexpr std::uint32_t version = 2;
/// Each version has only added kinds of record.
inline constexpr std::uint32_t oldest_version = 1;

/// The magic, the version and the flags.
inline constexpr std::size_t file_header_bytes = 16;
inline constexpr std::size_t flags_offset = 12;
/// The file could not grow, so later events are missing.
inline constexpr std::uint32_t cut_short = 1;
/// The block's size, with this header, and its stream.
inline constexpr std::size_t block_header_bytes = 8;

inline constexpr std::size_t block_limit = std::size_t{1} << 20;
inline constexpr std::size_t text_limit = 255;
inline constexpr std::uint32_t stream_limit = 1U << 20;
inline constexpr std::uint32_t worker_limit = 4096;
inline constexpr std::uint32_t rank_limit = 1U << 24;
inline constexpr std::uint32_t site_slots = 256;
/// For times in nanoseconds, and for sizes in bytes.
inline constexpr std::uint64_t amount_limit = std::uint64_t{1} << 60;

/// The names of the nodes, none of them the program's, that stand for an outside event and for a pause.
inline constexpr std::string_view event_prefix = "event: ";
inline constexpr std::string_view pause_name = "pause";

/// The host is memory 0, and devices count from 1.
inline constexpr std::uint8_t disk = 255;

/// A `time` is the nanoseconds since the stream's last. A `node` is two numbers: its block, less the stream's
/// last, and its generation.
enum class kind : std::uint8_t {
  none,

  // Stream 0
  process,  // time, nanoseconds since 1970, process id, serial, host, program
  workers,  // CPU workers
  memory,   // memory, the trace_number of its kind, budget or 0, name
  cluster,  // identity, rank, size, rank in the job
  meeting,  // cluster, series, entered, left
  end,      // time, the program's tasks

  // Events
  site,       // slot, whether it is the program's, processors, line, file, name
  submitted,  // time, node, slot
  edge,       // node, node before it
  began,      // time, node, worker
  issued,     // time, node, memory, stream
  ran,        // time, since its end, length, node
  finished,   // time, node
  failed,     // time, node
  copied,     // time, since its end, length, from, to, bytes, handle, name
  evicted,    // time, memory, handle, whether the buffer is gone or only being written back
  charged,    // time, memory, signed bytes
  sent,       // time, cluster, peer, number, bytes, whether it has a tag, signed tag, name, node
  relayed,    // the same up to the name, then the peer and the number that it came with
  arrived,    // time, cluster, peer, number
  delivered,  // time, cluster, peer, number, node
  waiting,    // time, whether for other ranks
  woken,      // time
  suspended,  // time, node
  resumed,    // time, node, the node that it waited for or itself
};

[[nodiscard]] constexpr std::uint64_t fold_sign(std::int64_t value) {
  return static_cast<std::uint64_t>(value) << 1 ^ static_cast<std::uint64_t>(value >> 63);
}
[[nodiscard]] constexpr std::int64_t unfold_sign(std::uint64_t folded) {
  return static_cast<std::int64_t>(folded >> 1 ^ (0 - (folded & 1)));
}

}  // namespace sidus::detail::trace_format
