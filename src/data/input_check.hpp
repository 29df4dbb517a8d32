#pragma once

// For the checking mode: finds a body that writes what it declared as read, by a digest of each such value
// before and after.

#include <cstddef>
#include <functional>
#include <vector>

#include "data/data.hpp"

namespace sidus::detail {

class input_check {
 public:
  /// Gives the digest of the copy that the body will see.
  using digester = std::function<std::size_t(data&)>;

  [[nodiscard]] static std::size_t digest_of(std::span<const std::byte> bytes);
  [[nodiscard]] static std::size_t digest_on_host(data& target);

  /// The caller holds the task, whose inputs are in place.
  input_check(node& task, digester digest);
  /// Throws `error` for the first input that has changed.
  void verify() const;

 private:
  digester digest_;
  std::vector<std::pair<data*, std::size_t>> before_;
};

}  // namespace sidus::detail
