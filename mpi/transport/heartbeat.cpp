#include "transport/heartbeat.hpp"

#include <algorithm>
#include <utility>

namespace sidus::detail {
namespace {

constexpr int words_in_a_timeout = 4;

}  // namespace

std::optional<nanoseconds> heartbeat::take_turn() {
  const clock::time_point now = clock::now();
  if (stalls_.timeout() == clock::duration::zero() || now - told_at_ < stalls_.timeout() / words_in_a_timeout)
    return std::nullopt;
  told_at_ = now;
  const clock::duration age = std::max(now - stalls_.last_activity(now), clock::duration::zero());
  return age < stalls_.timeout() ? std::optional<nanoseconds>(age) : std::nullopt;
}

void heartbeat::tell(const std::set<int>& owed, nanoseconds age) {
  for (const int peer : owed)
    records_.add(
        peer,
        {.what = record::kind::busy, .origin = rank_, .number = static_cast<std::uint64_t>(age.count())});
}

void heartbeat::hear(const record& word) {
  if (std::cmp_less(word.number, nanoseconds(stalls_.timeout()).count()))
    stalls_.note_activity(clock::now() - nanoseconds(word.number));
}

}  // namespace sidus::detail
