#pragma once

// How long copies take, for each direction between two products. Product 0 is the host. Not thread-safe.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "placement/estimate.hpp"
#include "placement/records.hpp"

namespace sidus::detail {

struct link_cost {
  double latency_ns;
  double ns_per_byte;

  [[nodiscard]] double of(std::size_t bytes) const {
    return latency_ns + ns_per_byte * static_cast<double>(bytes);
  }
  [[nodiscard]] link_cost then(const link_cost& next) const {
    return {latency_ns + next.latency_ns, ns_per_byte + next.ns_per_byte};
  }
};

class link_table {
 public:
  /// `products` outlives the table.
  link_table(std::span<const std::string> products, const records& stored);

  void observe(std::size_t from, std::size_t to, std::size_t bytes, double took_ns);
  /// Replaces what was known.
  void set(std::size_t from, std::size_t to, link_cost measured);

  /// Devices with no figure of their own reach each other through the host.
  [[nodiscard]] std::optional<link_cost> measured(std::size_t from, std::size_t to) const;
  /// The same, with typical figures for what has not been measured.
  [[nodiscard]] link_cost expected(std::size_t from, std::size_t to) const;

  /// Adds what this run has learned.
  void report(records& learned) const;

 private:
  struct link {
    estimate latency_ns;
    estimate ns_per_byte;
    stamp updated = 0;

    [[nodiscard]] bool known() const { return latency_ns.known() || ns_per_byte.known(); }
    [[nodiscard]] link_cost cost() const;
  };
  [[nodiscard]] std::size_t index(std::size_t from, std::size_t to) const {
    return from * products_.size() + to;
  }

  std::span<const std::string> products_;
  std::vector<link> links_;
};

}  // namespace sidus::detail
