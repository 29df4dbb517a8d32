#include "distribution/copy_ledger.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

/// The bit of a stamp which says that the copy was pushed from the start.
constexpr std::uint64_t pushed_stamp = 1;

}  // namespace

given_copy::given_copy(std::uint64_t serial, read_kind first)
    : stamp_(serial << 1 | (first == read_kind::fetch ? pushed_stamp : 0)),
      is_pushed_(first == read_kind::fetch) {}

std::optional<copy_notice> given_copy::read_again(read_kind kind) {
  ++reads_;
  if (stamp_ == 0 || (is_pushed_ && kind == read_kind::task)) return std::nullopt;
  if (kind == read_kind::task) return copy_notice{copy_notice::kind::read_again, stamp_, reads_, fetches_};
  is_pushed_ = true;
  return copy_notice{copy_notice::kind::pushed, stamp_, reads_, ++fetches_};
}

std::optional<copy_notice> given_copy::push() {
  if (stamp_ == 0 || std::exchange(is_pushed_, true)) return std::nullopt;
  return copy_notice{copy_notice::kind::pushed, stamp_, reads_, fetches_};
}

void held_copy::begin_read(std::uint64_t stamp, read_kind kind) {
  if (stamp != stamp_) {
    *this = {};
    stamp_ = stamp;
    is_pushed_ = (stamp & pushed_stamp) != 0;
  }
  ++reads_;
  if (kind == read_kind::fetch) ++fetches_;
  latest_ = kind;
}

void held_copy::hear(const copy_notice& notice) {
  owners_reads_ = std::max(owners_reads_, notice.reads);
  owners_fetches_ = std::max(owners_fetches_, notice.fetches);
  is_pushed_ = is_pushed_ || notice.what == copy_notice::kind::pushed;
}

bool held_copy::is_confirmed() const {
  if (stamp_ == 0 || owners_reads_ >= reads_) return true;
  // Tasks that the owner has not seen make the two counts of reads differ.
  return latest_ == read_kind::task ? is_pushed_ : owners_fetches_ >= fetches_;
}

copy_notice held_copy::answer(bool is_evicted) const {
  return {is_evicted ? copy_notice::kind::evicted : copy_notice::kind::kept, stamp_, reads_};
}

void copy_ledger::keep(int peer, const copy_notice& notice) {
  if (notice.what == copy_notice::kind::kept || notice.what == copy_notice::kind::evicted) {
    from_readers_[{peer, notice.stamp, notice.reads}] = notice.what == copy_notice::kind::evicted;
  } else {
    from_owners_.insert_or_assign({peer, notice.stamp}, notice);
  }
}

bool copy_ledger::confirm(int owner, held_copy& copy) {
  if (const auto kept = from_owners_.extract({owner, copy.stamp()})) copy.hear(kept.mapped());
  return copy.is_confirmed();
}

std::optional<bool> copy_ledger::take_answer(int reader, std::uint64_t stamp, std::uint64_t read) {
  const auto kept = from_readers_.extract({reader, stamp, read});
  return kept ? std::optional(kept.mapped()) : std::nullopt;
}

}  // namespace sidus::detail
