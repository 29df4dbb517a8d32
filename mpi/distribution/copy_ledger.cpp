#include "distribution/copy_ledger.hpp"

#include <algorithm>
#include <utility>

namespace sidus::detail {
namespace {

/// The bit of a stamp which says that the copy was pushed from the start.
constexpr std::uint64_t pushed_stamp = 1;

}  // namespace

given_copy::given_copy(std::uint64_t serial, read_kind first)
    : stamp_(serial << 1 | (first == read_kind::fetch ? pushed_stamp : 0)),
      is_pushed_(first == read_kind::fetch) {}

given_copy::step given_copy::read_again(read_kind kind) {
  if (stamp_ == 0) return {};
  ++reads_;
  const bool was_pushed = is_pushed_;
  if (was_pushed && kind == read_kind::task) return {};
  if (kind == read_kind::fetch) {
    ++fetches_;
    is_pushed_ = true;
  }
  const auto what = is_pushed_ != was_pushed ? copy_notice::kind::pushed : copy_notice::kind::read_again;
  return {copy_notice{what, stamp_, reads_, fetches_}, was_pushed ? 0 : reads_};
}

given_copy::step given_copy::push() {
  if (stamp_ == 0 || std::exchange(is_pushed_, true)) return {};
  return {copy_notice{copy_notice::kind::pushed, stamp_, reads_, 0}, reads_ + 1};
}

held_copy::held_copy(std::uint64_t stamp) : stamp_(stamp), is_pushed_((stamp & pushed_stamp) != 0) {}

void held_copy::begin_read(read_kind kind) {
  ++reads_;
  if (kind == read_kind::fetch) ++fetches_;
  latest_ = kind;
}

void held_copy::hear(const copy_notice& notice) {
  if (notice.what == copy_notice::kind::pushed) {
    final_hold_ = notice.reads - notice.fetches + 1;
    is_pushed_ = owes_release_ = true;
  }
  owners_reads_ = std::max(owners_reads_, notice.reads);
  owners_fetches_ = std::max(owners_fetches_, notice.fetches);
}

bool held_copy::is_confirmed() const {
  if (owners_reads_ >= reads_) return true;
  // Tasks that the owner has not seen make the two counts of reads differ. The final hold keeps the owner
  // from writing, so no newer copy could come in place of an evicted one.
  return is_pushed_ && (latest_ == read_kind::task || is_evicted_ || owners_fetches_ >= fetches_);
}

std::optional<copy_notice> held_copy::answer() {
  const bool was_evicted = std::exchange(is_evicted_, false);
  if (!is_pushed_ || reads_ < final_hold_)
    return copy_notice{was_evicted ? copy_notice::kind::evicted : copy_notice::kind::kept, stamp_, reads_};
  if (!was_evicted) return std::nullopt;
  owes_release_ = false;
  return copy_notice{copy_notice::kind::evicted, stamp_, final_hold_};
}

std::optional<copy_notice> held_copy::release() {
  if (is_evicted_ || !std::exchange(owes_release_, false)) return std::nullopt;
  return copy_notice{copy_notice::kind::kept, stamp_, final_hold_};
}

std::optional<copy_notice> copy_ledger::hear(const copy_notice& notice) {
  held_copy ended(notice.stamp);
  held_copy& copy = has_ended(notice.stamp) ? ended : at(notice.stamp);
  copy.hear(notice);
  return copy.release();
}

std::optional<copy_notice> copy_ledger::end(std::uint64_t stamp) {
  if (has_ended(stamp)) return std::nullopt;
  const std::uint64_t serial = stamp >> 1;
  auto before = ended_.extract(serial - 1);
  const std::uint64_t first = before ? before.mapped() : serial;
  const auto after = ended_.lower_bound(serial);
  if (after != ended_.end() && after->second == serial + 1) {
    after->second = first;
  } else {
    ended_.emplace_hint(after, serial, first);
  }
  auto record = held_.extract(stamp);
  if (!record) return std::nullopt;
  record.mapped().end();
  return record.mapped().release();
}

bool copy_ledger::has_ended(std::uint64_t stamp) const {
  const auto run = ended_.lower_bound(stamp >> 1);
  return run != ended_.end() && run->second <= stamp >> 1;
}

}  // namespace sidus::detail
