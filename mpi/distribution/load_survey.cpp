#include "distribution/load_survey.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace sidus::detail {
namespace {

using survey_words = peer_link::words;
__extension__ using double_word = unsigned __int128;

/// Tiles stay where they are unless the busiest rank's load falls by this factor, since times are noisy.
constexpr double least_gain = 1.03;
/// With fewer ranks than this, there are several steps of the running total for each.
constexpr std::uint64_t least_steps = 4096;

/// `value * numerator / denominator`, rounded down and rounded up.
std::uint64_t scale_down(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<std::uint64_t>(double_word{value} * numerator / denominator);
}
std::uint64_t scale_up(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<std::uint64_t>((double_word{value} * numerator + denominator - 1) / denominator);
}

/// A binomial tree under rank 0, in which a rank's subtree is the run of ranks that begins with it.
class rank_tree {
 public:
  rank_tree(peer_link& link, int rank, int ranks) : link_(link), rank_(rank), parent_(rank & (rank - 1)) {
    for (int step = 1; (rank & step) == 0 && step < ranks - rank; step *= 2) children_.push_back(rank + step);
  }

  /// Rank 0 gets all ranks' words, merged in their order by `merge(words&, later_words)`.
  template <class Merge>
  survey_words reduce(survey_words mine, Merge merge) const {
    for (const int child : children_) merge(mine, link_.receive(child));
    if (rank_ != 0) link_.send(parent_, mine);
    return mine;
  }
  /// Every rank gets the words of rank 0.
  [[nodiscard]] survey_words broadcast(survey_words mine) const {
    if (rank_ != 0) mine = link_.receive(parent_);
    for (auto child = children_.rbegin(); child != children_.rend(); ++child) link_.send(*child, mine);
    return mine;
  }
  /// The sum of the terms of the lower ranks.
  [[nodiscard]] std::uint64_t sum_before(std::uint64_t term) const {
    survey_words before_child;
    reduce({term}, [&](survey_words& sum, const survey_words& more) {
      before_child.push_back(std::exchange(sum[0], sum[0] + more[0]));
    });
    const std::uint64_t before = rank_ != 0 ? link_.receive(parent_)[0] : 0;
    for (std::size_t index = 0; index != children_.size(); ++index)
      link_.send(children_[index], {before + before_child[index]});
    return before;
  }

 private:
  peer_link& link_;
  const int rank_;
  const int parent_;
  std::vector<int> children_;
};

/// The loads of the stretch of positions that begins at `first`, of which this rank is the directory.
survey_words gather_stretch(peer_link& link, const load_census& mine, std::size_t first, std::size_t end) {
  std::map<int, survey_words> by_directory;
  for (const auto [tile, load] : mine.own) {
    const std::size_t position = mine.curve.position_of(tile);
    const auto directory = scale_down(position, static_cast<std::uint64_t>(mine.ranks), mine.curve.size());
    survey_words& pairs = by_directory[static_cast<int>(directory)];
    pairs.insert(pairs.end(), {position, load});
  }
  for (const auto& [directory, pairs] : by_directory) {
    if (directory != mine.rank) link.send(directory, pairs);
  }
  std::set<int> owners;
  for (std::size_t position = first; position != end; ++position)
    owners.insert(mine.owner(mine.curve.tile_at(position)));
  survey_words loads(end - first);
  for (const int owner : owners) {
    const survey_words pairs = owner == mine.rank ? by_directory[owner] : link.receive(owner);
    for (std::size_t at = 0; at != pairs.size(); at += 2) loads.at(pairs[at] - first) = pairs[at + 1];
  }
  return loads;
}

/// The candidates are pairs of a position and the load before it, in rising order, from the curve's start to
/// its end. Returns where each rank starts, and then the load of the busiest.
survey_words choose_cuts(const survey_words& candidates, std::size_t ranks) {
  survey_words before;
  for (std::size_t at = 1; at < candidates.size(); at += 2) before.push_back(candidates[at]);
  const std::uint64_t total = before.back();
  const auto first_with = [&](std::uint64_t load) {
    return static_cast<std::size_t>(std::ranges::lower_bound(before, load) - before.begin());
  };
  // The earliest candidate at which each rank can start, if none is to have more than `limit`.
  std::vector<std::size_t> earliest(ranks + 1, before.size() - 1);
  const auto fits = [&](std::uint64_t limit) {
    for (std::size_t rank = ranks; rank-- != 0;)
      earliest[rank] = first_with(std::max(before[earliest[rank + 1]], limit) - limit);
    return earliest[0] == 0;
  };
  std::uint64_t limit = total;
  for (std::uint64_t too_low = 0; limit - too_low > 1;) {
    const std::uint64_t middle = std::midpoint(too_low, limit);
    (fits(middle) ? limit : too_low) = middle;
  }
  fits(limit);

  // Within that limit, each cut is as near to its equal share as it can be.
  survey_words cuts{0};
  for (std::size_t rank = 1, last = 0; rank != ranks; ++rank) {
    const std::uint64_t share = scale_down(total, rank, ranks);
    std::size_t nearest = first_with(share);
    if (nearest != 0 && share - before[nearest - 1] < before[nearest] - share) --nearest;
    last = std::clamp(nearest, std::max(last, earliest[rank]), first_with(before[last] + limit + 1) - 1);
    cuts.push_back(candidates[2 * last]);
  }
  cuts.push_back(limit);
  return cuts;
}

}  // namespace

load_verdict survey_loads(peer_link& link, const load_census& mine) {
  const rank_tree tree(link, mine.rank, mine.ranks);
  const auto rank = static_cast<std::uint64_t>(mine.rank);
  const auto ranks = static_cast<std::uint64_t>(mine.ranks);
  const std::uint64_t size = mine.curve.size();

  std::uint64_t own_load = 0;
  for (const tile_load& each : mine.own) own_load += each.load;
  // The first word is a sum, and the rest are maxima.
  const survey_words all = tree.broadcast(tree.reduce({own_load, own_load, mine.objection, size, ~size},
                                                      [](survey_words& into, const survey_words& more) {
                                                        into[0] += more[0];
                                                        for (std::size_t at = 1; at != into.size(); ++at)
                                                          into[at] = std::max(into[at], more[at]);
                                                      }));
  const std::uint64_t total = all[0];
  load_verdict verdict{.objection = all[2], .has_same_sizes = all[3] == ~all[4]};
  if (verdict.objection != 0 || !verdict.has_same_sizes || total == 0) return verdict;
  const auto over_mean = [&](std::uint64_t load) {
    return static_cast<double>(load) * static_cast<double>(ranks) / static_cast<double>(total);
  };
  verdict.measured = verdict.expected = over_mean(all[1]);
  if (verdict.measured < least_gain) return verdict;

  std::uint64_t position = scale_up(rank, size, ranks);
  const survey_words loads = gather_stretch(link, mine, position, scale_up(rank + 1, size, ranks));
  std::uint64_t before = tree.sum_before(std::accumulate(loads.begin(), loads.end(), std::uint64_t{0}));
  const std::uint64_t steps = ranks * scale_up(least_steps, 1, ranks);
  survey_words candidates(rank == 0 ? 2 : 0);
  for (const std::uint64_t load : loads) {
    if (scale_up(before, steps, total) != scale_up(before + load, steps, total))
      candidates.insert(candidates.end(), {position, before, position + 1, before + load});
    ++position;
    before += load;
  }
  candidates = tree.reduce(std::move(candidates), [](survey_words& into, const survey_words& more) {
    into.insert(into.end(), more.begin(), more.end());
  });

  survey_words cuts;
  if (rank == 0) {
    candidates.insert(candidates.end(), {size, total});
    cuts = choose_cuts(candidates, ranks);
    if (over_mean(cuts.back()) * least_gain > verdict.measured) cuts.clear();
  }
  cuts = tree.broadcast(std::move(cuts));
  if (cuts.empty()) return verdict;
  verdict.expected = over_mean(cuts.back());
  verdict.starts.assign(cuts.begin(), cuts.end() - 1);
  return verdict;
}

}  // namespace sidus::detail
