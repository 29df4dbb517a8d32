#include "placement/link_table.hpp"

#include <algorithm>

#include "placement/store.hpp"

namespace sidus::detail {
namespace {

/// A PCI Express link.
constexpr link_cost typical{.latency_ns = 10'000, .ns_per_byte = 1.0 / 20};
/// A smaller copy tells the latency, and a larger one the bandwidth.
constexpr std::size_t large_copy_bytes = std::size_t{64} << 10;

}  // namespace

link_cost link_table::link::cost() const {
  return {latency_ns.known() ? latency_ns.value() : typical.latency_ns,
          ns_per_byte.known() ? ns_per_byte.value() : typical.ns_per_byte};
}

link_table::link_table(std::span<const std::string> products, const records& stored)
    : products_(products), links_(products.size() * products.size()) {
  for (std::size_t from = 0; from != products.size(); ++from) {
    for (std::size_t to = 0; to != products.size(); ++to) {
      const auto found = stored.links.find({products[from], products[to]});
      if (found == stored.links.end()) continue;
      link& known = links_[index(from, to)];
      known.latency_ns.assume(std::max(found->second.latency_ns, 1.0));
      known.ns_per_byte.assume(1 / found->second.bytes_per_ns);
      known.updated = found->second.updated;
    }
  }
}

void link_table::observe(std::size_t from, std::size_t to, std::size_t bytes, double took_ns) {
  link& used = links_[index(from, to)];
  const link_cost before = used.cost();
  const auto size = static_cast<double>(bytes);
  // The other term may be far off as yet, so it never explains the whole copy.
  if (bytes < large_copy_bytes) {
    used.latency_ns.learn(std::max(took_ns - size * before.ns_per_byte, took_ns / 4));
  } else {
    used.ns_per_byte.learn(std::max(took_ns - before.latency_ns, took_ns / 4) / size);
  }
}

void link_table::set(std::size_t from, std::size_t to, link_cost measured) {
  link& replaced = links_[index(from, to)];
  replaced.latency_ns = replaced.ns_per_byte = {};
  replaced.latency_ns.learn(measured.latency_ns);
  replaced.ns_per_byte.learn(measured.ns_per_byte);
}

std::optional<link_cost> link_table::measured(std::size_t from, std::size_t to) const {
  const bool known =
      links_[index(from, to)].known() || (links_[index(from, 0)].known() && links_[index(0, to)].known());
  return known ? std::optional(expected(from, to)) : std::nullopt;
}

link_cost link_table::expected(std::size_t from, std::size_t to) const {
  const link& direct = links_[index(from, to)];
  if (from == 0 || to == 0 || direct.known()) return direct.cost();
  return links_[index(from, 0)].cost().then(links_[index(0, to)].cost());
}

void link_table::report(records& learned) const {
  for (std::size_t from = 0; from != products_.size(); ++from) {
    for (std::size_t to = 0; to != products_.size(); ++to) {
      const link& used = links_[index(from, to)];
      if (used.latency_ns.samples() == 0 && used.ns_per_byte.samples() == 0) continue;
      learned.links[{products_[from], products_[to]}] = {
          stamp_after(used.updated), std::min(used.cost().latency_ns, largest_figure),
          std::clamp(1 / used.cost().ns_per_byte, 1 / largest_figure, largest_figure)};
    }
  }
}

}  // namespace sidus::detail
