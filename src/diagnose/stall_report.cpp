// Follows the graph from the causes of a stall, while other threads may wake up.
//
// A cause is pinned, so no node behind it can start: their names, accesses and handles stay as they are. Only
// edge lists still grow, and each is read under its own lock. The cause itself may be running, so nothing of
// it is read but its edges.
//
// No other thread holds one node's lock while it waits for anything, so taking a second cannot deadlock.

#include "diagnose/stall_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/diagnostics.hpp"
#include "data/data.hpp"
#include "graph/operation.hpp"
#include "graph/pinned_node.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t causes_shown = 12;
constexpr std::size_t handles_shown = 4;
/// At each end of a long chain.
constexpr std::size_t links_shown = 3;

struct held_up {
  std::vector<std::string> chain;
  bool includes_awaited = false;
};

/// One chain behind a pinned node: to `awaited`, or else the longest. Nodes in `seen` are not followed again,
/// so a whole report visits each edge about once.
held_up follow_edges(node& cause, task_ref awaited, std::unordered_set<const node*>& seen) {
  struct step {
    node* reached;
    std::size_t from;
  };
  std::vector<step> steps{{&cause, 0}};
  std::size_t last = 0;
  for (std::size_t at = 0; at != steps.size(); ++at) {
    (at == 0 ? edge_range(cause) : current_edges(*steps[at].reached)).for_each([&](edge out) {
      node& successor = out.successor();
      const bool is_awaited = last == 0 && ref_to(successor) == awaited;
      if (is_awaited) last = steps.size();
      if (seen.insert(&successor).second || is_awaited || steps.size() == 1)
        steps.push_back({&successor, at});
    });
  }
  held_up found{.chain = {}, .includes_awaited = last != 0};
  std::vector<node*> path;
  for (std::size_t at = last != 0 ? last : steps.size() - 1; at != 0; at = steps[at].from)
    path.push_back(steps[at].reached);
  std::ranges::reverse(path);
  for (std::size_t at = 0; at != path.size(); ++at) {
    if (at == links_shown && path.size() > 2 * links_shown + 1) {
      at = path.size() - links_shown;
      found.chain.push_back(fmt::format("  then {} more", at - links_shown));
    }
    found.chain.push_back(fmt::format("  {} {}", at == 0 ? "it holds up" : "then", describe_node(*path[at])));
  }
  if (found.includes_awaited) found.chain.back() += "; the wait is for this";
  return found;
}

}  // namespace

std::string_view verb_of(node_access access) {
  if (access.reduces()) return "reduces";
  if (!access.writes()) return "reads";
  return access.reads() ? "updates" : "writes";
}

std::string describe_node(node& held) {
  const auto* operation = held.is_users() ? nullptr : &operation_type_of(held);
  if (operation != nullptr && operation->describe != nullptr)
    return operation->describe(held) + describe_site(held.where);
  if (operation != nullptr && held.access_count == 1)
    return fmt::format("the {} of \"{}\"{}", held.name(), data_of(held.accesses()[0]).name,
                       describe_site(held.where));

  std::vector<std::string> uses;
  for (const node_access access : held.accesses()) {
    if (access.repeats() || access.is_scratch()) continue;
    if (uses.size() == handles_shown) {
      uses.emplace_back("and more");
      break;
    }
    uses.push_back(fmt::format("{} \"{}\"", verb_of(access), data_of(access).name));
  }
  return fmt::format("{}\"{}\"{}{}{}", operation != nullptr ? "" : "task ", held.name(),
                     describe_site(held.where), uses.empty() ? "" : ", which ", fmt::join(uses, ", "));
}

std::vector<std::string> stall_report::lines(task_ref awaited) const {
  struct passage {
    /// Lower comes sooner.
    int order;
    std::string text;
    std::vector<std::string> chain;
  };
  std::vector<passage> passages;
  std::unordered_set<const node*> seen;
  for (const auto& [held, text] : causes_) {
    const pinned_node pinned(held);
    if (held.block == nullptr) {
      passages.push_back({1, text, {}});
    } else if (pinned.get() != nullptr && held == awaited) {
      passages.push_back({0, text + "; the wait is for this", {}});
    } else if (pinned.get() != nullptr) {
      auto [chain, includes_awaited] = follow_edges(*pinned.get(), awaited, seen);
      passages.push_back({includes_awaited ? 0 : 2, text, std::move(chain)});
    }
  }
  std::ranges::stable_sort(passages, {}, &passage::order);

  // Each kind has its own allowance, so that a flood of one hides no other.
  std::vector<std::string> all;
  std::size_t counts[3] = {};
  std::size_t left_out = 0;
  for (const auto& [order, text, chain] : passages) {
    if (++counts[order] > causes_shown) {
      ++left_out;
      continue;
    }
    all.push_back(text);
    all.insert(all.end(), chain.begin(), chain.end());
  }
  if (left_out != 0) all.push_back(fmt::format("and {} more like these", left_out));
  return all;
}

}  // namespace sidus::detail
