// The curve, and the survey that cuts it, with a thread for each rank.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "distribution/load_survey.hpp"

namespace sidus::detail {
namespace {

using sizes = std::vector<std::size_t>;

std::size_t steps_between(const sizes& counts, std::size_t from, std::size_t to) {
  std::size_t steps = 0;
  for (const std::size_t count : counts) {
    steps += std::max(from % count, to % count) - std::min(from % count, to % count);
    from /= count;
    to /= count;
  }
  return steps;
}

/// The mean number of steps from a tile to the next on the curve, which must visit each once.
double mean_step(const sizes& counts) {
  const tile_curve curve(counts);
  std::size_t steps = 0;
  for (std::size_t position = 0; position != curve.size(); ++position) {
    const std::size_t tile = curve.tile_at(position);
    EXPECT_LT(tile, curve.size());
    EXPECT_EQ(curve.position_of(tile), position);
    steps += position == 0 ? 1 : steps_between(counts, curve.tile_at(position - 1), tile);
  }
  return static_cast<double>(steps) / static_cast<double>(curve.size());
}

TEST(TileCurve, GoesFromNeighbourToNeighbourIfTheSidesArePowersOfTwo) {
  for (const sizes& counts : {sizes{9}, {16, 16}, {4, 64}, {1, 8}, {8, 8, 8}, {16, 1, 16}, {4, 4, 4, 4}})
    EXPECT_EQ(mean_step(counts), 1) << testing::PrintToString(counts);
}

TEST(TileCurve, SeldomJumpsInAnyOtherGrid) {
  for (const sizes& counts :
       {sizes{1, 1}, {7, 7}, {3, 50}, {23, 17}, {5, 6, 7}, {20, 2, 20}, {3, 3, 3, 3, 3}})
    EXPECT_LT(mean_step(counts), 1.5) << testing::PrintToString(counts);
}

class thread_link final : public peer_link {
 public:
  void send(int peer, words message) override {
    thread_link& to = (*all)[static_cast<std::size_t>(peer)];
    const std::lock_guard held(to.lock_);
    to.inbox_[rank].push_back(std::move(message));
    to.arrival_.notify_one();
  }
  words receive(int peer) override {
    std::unique_lock held(lock_);
    arrival_.wait(held, [&] { return !inbox_[peer].empty(); });
    words message = std::move(inbox_[peer].front());
    inbox_[peer].pop_front();
    ++received;
    return message;
  }

  std::vector<thread_link>* all = nullptr;
  int rank = 0;
  std::size_t received = 0;
  std::size_t owners_asked = 0;

 private:
  std::mutex lock_;
  std::condition_variable arrival_;
  std::map<int, std::deque<words>> inbox_;
};

struct survey_outcome {
  load_verdict verdict;
  std::size_t most_messages = 0;
  std::size_t most_owners_asked = 0;
};

/// The tiles begin with their owners in turn. Checks the verdict against the loads.
survey_outcome run_survey(const sizes& counts, const peer_link::words& loads, std::size_t ranks) {
  const tile_curve curve(counts);
  std::vector<thread_link> links(ranks);
  std::vector<load_verdict> verdicts(ranks);
  {
    std::vector<std::jthread> threads;
    for (std::size_t rank = 0; rank != ranks; ++rank) {
      threads.emplace_back([&, rank] {
        thread_link& link = links[rank];
        link.all = &links;
        link.rank = static_cast<int>(rank);
        std::vector<tile_load> own;
        for (std::size_t tile = rank; tile < loads.size(); tile += ranks) own.push_back({tile, loads[tile]});
        const auto owner = [&](std::size_t tile) {
          ++link.owners_asked;
          return static_cast<int>(tile % ranks);
        };
        verdicts[rank] = survey_loads(link, {link.rank, static_cast<int>(ranks), curve, owner, own});
      });
    }
  }
  const load_verdict& first = verdicts.front();
  EXPECT_TRUE(
      std::ranges::all_of(verdicts, [&](const load_verdict& each) { return each.starts == first.starts; }));
  peer_link::words shares(ranks);
  const curve_distribution owners(curve, first.starts);
  for (std::size_t tile = 0; tile != loads.size(); ++tile)
    shares[first.starts.empty() ? tile % ranks : static_cast<std::size_t>(owners.owner(tile))] += loads[tile];
  const auto total = static_cast<double>(std::accumulate(loads.begin(), loads.end(), std::uint64_t{0}));
  EXPECT_NEAR(first.expected * total, static_cast<double>(std::ranges::max(shares) * ranks), 1e-9 * total);
  return {first, std::ranges::max_element(links, {}, &thread_link::received)->received,
          std::ranges::max_element(links, {}, &thread_link::owners_asked)->owners_asked};
}

/// The least that the busiest of so many ranks can have, by trying every cut.
std::uint64_t best_bottleneck(std::span<const std::uint64_t> loads, std::size_t ranks) {
  std::uint64_t best = std::accumulate(loads.begin(), loads.end(), std::uint64_t{0}), first = 0;
  for (std::size_t cut = 1; ranks > 1 && cut < loads.size(); ++cut)
    best = std::min(best, std::max(first += loads[cut - 1], best_bottleneck(loads.subspan(cut), ranks - 1)));
  return best;
}

TEST(LoadSurvey, FindsTheBestCutsOfAShortListOrLeavesItAlone) {
  std::mt19937 random(7);
  int moves = 0;
  for (int round = 0; round != 200; ++round) {
    const std::size_t ranks = 1 + random() % 5;
    peer_link::words loads(1 + random() % 12);
    for (std::uint64_t& each : loads)
      each = random() % 4 == 0 ? 0 : 1 + random() % (random() % 3 == 0 ? 100 : 10);
    ++loads[random() % loads.size()];
    const load_verdict verdict = run_survey({loads.size()}, loads, ranks).verdict;
    const double best = static_cast<double>(best_bottleneck(loads, ranks) * ranks) /
                        static_cast<double>(std::accumulate(loads.begin(), loads.end(), std::uint64_t{0}));
    EXPECT_NEAR(verdict.expected, best * 1.03 > verdict.measured ? verdict.measured : best, 1e-9);
    moves += verdict.starts.empty() ? 0 : 1;
  }
  EXPECT_GT(moves, 20);
}

TEST(LoadSurvey, CostsARankOnlyItsTilesAndALogarithmOfMessages) {
  for (const std::size_t side : {8, 32}) {
    const std::size_t ranks = side * side, tiles = 6 * side;
    peer_link::words loads(tiles * tiles);
    for (std::size_t tile = 0; tile != loads.size(); ++tile) loads[tile] = tile % side == 0 ? 3000 : 1000;
    const survey_outcome found = run_survey({tiles, tiles}, loads, ranks);
    EXPECT_GT(found.verdict.measured, 2);
    EXPECT_LT(found.verdict.expected, 1.08);
    EXPECT_EQ(found.most_owners_asked, 36);
    EXPECT_LE(found.most_messages, 36 + 3 * static_cast<std::size_t>(std::bit_width(ranks)));
  }
}

}  // namespace
}  // namespace sidus::detail
