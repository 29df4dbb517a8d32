#include "tools/trace/records.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/trace/text.hpp"

namespace sidus::detail::traces {
namespace {

class unfinished_record : public bad_trace {
 public:
  using bad_trace::bad_trace;
};

std::uint32_t word_at(std::span<const std::uint8_t> bytes, std::size_t offset) {
  std::uint32_t word = 0;
  for (std::size_t index = 4; index-- != 0;) word = word << 8 | bytes[offset + index];
  return word;
}

std::string damage(const file_image& file, const std::uint8_t* at, std::string_view problem) {
  return fmt::format("\"{}\" is damaged near byte {}: {}", printable(file.name), at - file.bytes.data(),
                     problem);
}

void check_header(const file_image& file) {
  const std::string_view start(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  if (start.size() < trace_format::file_header_bytes || !start.starts_with(trace_format::magic)) {
    throw bad_trace(
        fmt::format("\"{}\" is {}", printable(file.name), start.empty() ? "empty" : "not a Sidus trace"));
  }
  const std::uint32_t version = word_at(file.bytes, trace_format::magic.size());
  if (version < trace_format::oldest_version || version > trace_format::version) {
    throw bad_trace(fmt::format("\"{}\" is a trace of version {}, but this sidus reads versions {} to {}",
                                printable(file.name), version, trace_format::oldest_version,
                                trace_format::version));
  }
}

}  // namespace

void record_reader::refuse(std::string_view problem) const { throw bad_trace(damage(file_, at_, problem)); }

void record_reader::run_out() const {
  throw unfinished_record(damage(file_, at_, "a record goes beyond its block"));
}

std::uint64_t record_reader::number() {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    if (at_ == end_) run_out();
    const std::uint64_t byte = *at_++;
    if (shift == 63 && byte > 1) refuse("a number has more than 64 bits");
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
}

std::uint32_t record_reader::below(std::uint64_t limit, const char* what) {
  const std::uint64_t value = number();
  if (value >= limit) refuse(fmt::format("{} is {}, but must be below {}", what, value, limit));
  return static_cast<std::uint32_t>(value);
}

std::int64_t record_reader::amount() {
  const std::uint64_t value = number();
  if (value >= trace_format::amount_limit) refuse("a time or a size is 2^60 or more");
  return static_cast<std::int64_t>(value);
}

instant record_reader::time(instant& last) {
  last += amount();
  if (static_cast<std::uint64_t>(last) >= trace_format::amount_limit) refuse("a time is 2^60 or more");
  return last;
}

std::string_view record_reader::text() {
  const std::uint32_t length = below(trace_format::text_limit + 1, "the length of a text");
  if (length > end_ - at_) run_out();
  at_ += length;
  return {reinterpret_cast<const char*>(at_ - length), length};
}

bool for_each_block(const file_image& file,
                    const std::function<void(std::uint32_t stream, record_reader& records)>& visit) {
  check_header(file);
  for (auto rest = file.bytes.subspan(trace_format::file_header_bytes); !rest.empty();) {
    if (rest.size() < trace_format::block_header_bytes) return false;
    const std::uint32_t size = word_at(rest, 0);
    const std::uint32_t stream = word_at(rest, 4);
    if (size == 0) return false;  // The host went down before it had stored this part.
    if (size < trace_format::block_header_bytes || size > trace_format::block_limit) {
      throw bad_trace(damage(file, rest.data(),
                             fmt::format("a block has {} bytes, but must have from {} to {}", size,
                                         trace_format::block_header_bytes, trace_format::block_limit)));
    }
    if (stream >= trace_format::stream_limit) {
      throw bad_trace(
          damage(file, rest.data(),
                 fmt::format("a stream is {}, but must be below {}", stream, trace_format::stream_limit)));
    }
    const bool is_whole = size <= rest.size();
    record_reader records(
        file, rest.first(is_whole ? size : rest.size()).subspan(trace_format::block_header_bytes));
    try {
      visit(stream, records);
    } catch (const unfinished_record&) {
      if (is_whole) throw;
    }
    if (!is_whole) return false;
    rest = rest.subspan(size);
  }
  return (word_at(file.bytes, trace_format::flags_offset) & trace_format::cut_short) == 0;
}

}  // namespace sidus::detail::traces
