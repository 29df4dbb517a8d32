#pragma once

// Takes the bytes of a trace file apart, trusting none of them.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "trace/format.hpp"

namespace sidus::detail::traces {

/// The only exception that bad input causes.
class bad_trace : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct file_image {
  /// For messages.
  std::string name;
  std::span<const std::uint8_t> bytes;
};

/// Nanoseconds.
using instant = std::int64_t;

/// The records of one block.
class record_reader {
 public:
  record_reader(const file_image& file, std::span<const std::uint8_t> records)
      : file_(file), at_(records.data()), end_(at_ + records.size()) {}

  /// `none` at the end.
  [[nodiscard]] trace_format::kind next_kind() {
    return at_ == end_ ? trace_format::kind::none : static_cast<trace_format::kind>(*at_++);
  }
  [[nodiscard]] std::uint64_t number();
  [[nodiscard]] std::int64_t signed_number() { return trace_format::unfold_sign(number()); }
  /// `what` names the field if it is too large.
  [[nodiscard]] std::uint32_t below(std::uint64_t limit, const char* what);
  [[nodiscard]] bool flag() { return below(2, "a flag") != 0; }
  [[nodiscard]] std::uint8_t memory() { return static_cast<std::uint8_t>(below(256, "a memory")); }
  /// A length of time, or a size.
  [[nodiscard]] std::int64_t amount();
  /// Adds a time to the stream's last, and returns that.
  [[nodiscard]] instant time(instant& last);
  [[nodiscard]] std::string_view text();

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  [[noreturn]] void run_out() const;

  const file_image& file_;
  const std::uint8_t* at_;
  const std::uint8_t* end_;
};

/// Checks the header, and visits the blocks in order. Returns false if the file is known to lack events: it
/// could not grow, or it ends inside a block. A record that such an end cuts in two ends the visit.
bool for_each_block(const file_image& file,
                    const std::function<void(std::uint32_t stream, record_reader& records)>& visit);

}  // namespace sidus::detail::traces
