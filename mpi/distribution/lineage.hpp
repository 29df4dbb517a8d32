#pragma once

// Which distributed handles overlap, and when a write last touched each. A plain state machine that every
// rank runs alike. Handles that are neither partitioned nor children have none.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

namespace sidus::detail {

class lineage {
 public:
  lineage() = default;
  /// A child in the parent's view with that number.
  lineage(std::shared_ptr<lineage> parent, std::uint64_t view) : parent_(std::move(parent)), view_(view) {}

  [[nodiscard]] std::uint64_t new_view() { return ++views_; }
  [[nodiscard]] const lineage& root() const { return parent_ ? parent_->root() : *this; }
  void end() { ended_ = true; }
  [[nodiscard]] bool is_orphan() const { return parent_ && (parent_->ended_ || parent_->is_orphan()); }

  /// `now` is later than any time so far.
  void note_write(std::uint64_t now, std::uint64_t through = 0) {
    if (through != last_through_) other_write_ = last_write_;
    last_write_ = now;
    last_through_ = through;
    if (parent_) parent_->note_write(now, view_);
  }
  /// The last write to anything that overlaps this handle.
  [[nodiscard]] std::uint64_t changed_at() const {
    std::uint64_t latest = last_write_;
    for (const lineage* at = this; at->parent_; at = at->parent_.get()) {
      const lineage& above = *at->parent_;
      latest = std::max(latest, above.last_through_ == at->view_ ? above.other_write_ : above.last_write_);
    }
    return latest;
  }

  /// Calls `visit(handle, view)` for this handle, with view 0, and for each ancestor with the view that leads
  /// here.
  template <class Visit>
  void for_each_level(Visit visit) {
    std::uint64_t through = 0;
    for (lineage* at = this; at != nullptr; through = at->view_, at = at->parent_.get()) visit(*at, through);
  }
  [[nodiscard]] bool contains(const lineage& other) const {
    return &other == this || (other.parent_ && contains(*other.parent_));
  }

  /// Handles overlap unless they part ways inside one view.
  [[nodiscard]] bool overlaps(const lineage& other) const {
    for (const lineage *mine = this, *below = nullptr; mine != nullptr;
         below = std::exchange(mine, mine->parent_.get())) {
      for (const lineage *theirs = &other, *under = nullptr; theirs != nullptr;
           under = std::exchange(theirs, theirs->parent_.get())) {
        if (mine == theirs) return below == nullptr || under == nullptr || below->view_ != under->view_;
      }
    }
    return false;
  }

  /// What a handle may have that a use of any handle that overlaps it may have to end.
  enum class mark : std::uint8_t { reduction, copy, away };
  void count(mark kind, int change) {
    for_each_level([&](lineage& level, std::uint64_t view) {
      tally& marked = level.marks_[static_cast<std::size_t>(kind)];
      marked.all += change;
      if (view != 0) marked.by_view[view] += change;
    });
  }
  /// How many of the handles that overlap this one have the mark.
  [[nodiscard]] int overlapping(mark kind) {
    int found = 0;
    for_each_level([&](lineage& level, std::uint64_t view) {
      tally& marked = level.marks_[static_cast<std::size_t>(kind)];
      found += marked.all - (view != 0 ? marked.by_view[view] : 0);
    });
    return found;
  }

 private:
  struct tally {
    int all = 0;
    std::map<std::uint64_t, int> by_view;
  };

  std::array<tally, 3> marks_;
  std::shared_ptr<lineage> parent_;
  std::uint64_t view_ = 0;
  std::uint64_t views_ = 0;
  bool ended_ = false;
  /// The last write at or below this handle, the view that it came through or 0, and the last that came
  /// another way.
  std::uint64_t last_write_ = 0;
  std::uint64_t last_through_ = 0;
  std::uint64_t other_write_ = 0;
};

}  // namespace sidus::detail
