// The handles are kept in a treap by address (Seidel and Aragon, 1996). Each subtree knows bounds on the
// bytes of all its handles, as in an interval tree, so a search skips those that cannot meet the new handle.

#include "data/borrowed_memory.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {

/// The addresses that lie less than `width` bytes after `phase` plus a multiple of `pitch`. For a matrix
/// whose columns are `pitch` bytes apart, that is a band of rows.
struct address_stripes {
  std::size_t pitch = 0;
  std::size_t phase = 0;
  std::size_t width = 0;

  // The other has the same pitch.
  [[nodiscard]] std::size_t distance_to(const address_stripes& other) const {
    return other.phase >= phase ? other.phase - phase : other.phase + pitch - phase;
  }
  [[nodiscard]] bool misses(const address_stripes& other) const {
    return distance_to(other) >= width && distance_to(other) + other.width <= pitch;
  }
  [[nodiscard]] address_stripes extended_over(const address_stripes& other) const {
    return {pitch, phase, std::max(width, distance_to(other) + other.width)};
  }
};

/// Bounds on a set of bytes: all lie from `first` up to `last`, and within each of the stripes that has a
/// pitch.
struct address_bounds {
  std::uintptr_t first = 0;
  std::uintptr_t last = 0;
  /// Those of the innermost and the outermost dimension that leave gaps.
  std::array<address_stripes, 2> striped{};

  address_bounds(std::uintptr_t start, const layout& shape)
      : first(start), last(start + shape.spanned_bytes()) {
    std::size_t width = shape.element_bytes();
    for (std::size_t d = 0; d != shape.rank(); ++d) {
      if (shape.extents()[d] == 1) continue;
      const std::size_t pitch = shape.strides()[d] * shape.element_bytes();
      for (address_stripes& inner : striped) {
        if (inner.pitch != 0 && pitch % inner.pitch != 0) inner = {};  // This dimension shifts them.
      }
      if (width < pitch) striped[striped[0].pitch == 0 ? 0 : 1] = {pitch, start % pitch, width};
      width += (shape.extents()[d] - 1) * pitch;
    }
  }

  [[nodiscard]] address_stripes at_pitch(std::size_t pitch) const {
    for (const address_stripes& each : striped) {
      if (each.pitch == pitch) return each;
    }
    return {pitch, first % pitch, last - first};
  }

  [[nodiscard]] bool misses(const address_bounds& other) const {
    const auto separates = [&](const address_stripes& by) {
      return by.pitch != 0 && at_pitch(by.pitch).misses(other.at_pitch(by.pitch));
    };
    return last <= other.first || other.last <= first || std::ranges::any_of(striped, separates) ||
           std::ranges::any_of(other.striped, separates);
  }

  void include(const address_bounds& other) {
    std::array<address_stripes, 2> both{};
    for (std::size_t slot = 0; slot != both.size(); ++slot) {
      const std::size_t pitch = striped[slot].pitch != 0 ? striped[slot].pitch : other.striped[slot].pitch;
      if (pitch == 0) continue;
      const address_stripes from_here = at_pitch(pitch).extended_over(other.at_pitch(pitch));
      const address_stripes from_there = other.at_pitch(pitch).extended_over(at_pitch(pitch));
      both[slot] = from_here.width <= from_there.width ? from_here : from_there;
    }
    striped = both;
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

namespace {

/// The runs of a layout lie at rising addresses, so one pass over both finds any that meet.
bool share_a_byte(const data& left, const data& right) {
  for (std::size_t left_run = 0, right_run = 0;
       left_run != left.shape.run_count() && right_run != right.shape.run_count();) {
    const std::uintptr_t left_at = left.borrowed_at + left.shape.run_offset(left_run);
    const std::uintptr_t right_at = right.borrowed_at + right.shape.run_offset(right_run);
    if (left_at + left.shape.run_bytes() <= right_at) {
      ++left_run;
    } else if (right_at + right.shape.run_bytes() <= left_at) {
      ++right_run;
    } else {
      return true;
    }
  }
  return false;
}

}  // namespace

struct borrowed_memory::tree {
  using pointer = std::unique_ptr<tree>;
  using key_type = std::pair<std::uintptr_t, std::uintptr_t>;

  explicit tree(const data& listed)
      : handle(listed), key(key_of(listed)), own(key.first, listed.shape), all(own) {
    // Two rounds of multiplying and shifting make evenly spaced addresses look random.
    constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
    priority = key.second * odd;
    priority = (priority ^ priority >> 32) * odd;
  }

  static key_type key_of(const data& listed) {
    return {listed.borrowed_at, reinterpret_cast<std::uintptr_t>(&listed)};
  }

  void update() {
    all = own;
    for (const pointer& child : children) {
      if (child) all.include(child->all);
    }
  }

  static void lift_child(pointer& top, std::size_t side) {
    pointer lifted = std::move(top->children[side]);
    top->children[side] = std::move(lifted->children[1 - side]);
    top->update();
    lifted->children[1 - side] = std::move(top);
    top = std::move(lifted);
  }

  static void insert(pointer& top, pointer fresh) {
    if (!top) {
      top = std::move(fresh);
      return;
    }
    const std::size_t side = top->key < fresh->key ? 1 : 0;
    insert(top->children[side], std::move(fresh));
    if (top->children[side]->priority > top->priority) lift_child(top, side);
    top->update();
  }

  static void erase(pointer& top, const key_type& unwanted) {
    if (!top) return;
    std::size_t side = top->key < unwanted ? 1 : 0;
    if (top->key == unwanted) {
      auto& [lower, higher] = top->children;
      if (!lower || !higher) {
        top = pointer(std::move(lower ? lower : higher));
        return;
      }
      side = lower->priority > higher->priority ? 1 : 0;
      lift_child(top, 1 - side);
    }
    erase(top->children[side], unwanted);
    top->update();
  }

  /// A handle at or below `top` that shares a byte with that of `fresh`, or null.
  static const data* find_overlap(const pointer& top, const tree& fresh) {
    if (!top || top->all.misses(fresh.own)) return nullptr;
    if (!top->own.misses(fresh.own) && share_a_byte(top->handle, fresh.handle)) return &top->handle;
    const data* lower = find_overlap(top->children[0], fresh);
    return lower != nullptr ? lower : find_overlap(top->children[1], fresh);
  }

  const data& handle;
  const key_type key;
  std::uint64_t priority;
  /// The bytes of this handle, and those of the whole subtree.
  const address_bounds own;
  address_bounds all;
  /// At lower addresses, and at higher ones.
  std::array<pointer, 2> children;
};

borrowed_memory::borrowed_memory() = default;

borrowed_memory::~borrowed_memory() = default;

void borrowed_memory::add(data& fresh) {
  if (fresh.shape.spanned_bytes() == 0) return;
  if (fresh.home == memory_id::host) fresh.borrowed_at = reinterpret_cast<std::uintptr_t>(fresh.host.address);
  auto entry = std::make_unique<tree>(fresh);
  const std::lock_guard held(lock_);
  const data* other = tree::find_overlap(writable_, *entry);
  if (other == nullptr && !fresh.read_only) other = tree::find_overlap(read_only_, *entry);
  if (other != nullptr) {
    misuse(
        fresh.where,
        fmt::format("cannot create \"{}\": its memory overlaps that of \"{}\"{}, and tasks on the two would "
                    "not be ordered; partition one handle instead",
                    fresh.name, other->name, describe_site(other->where)));
  }
  tree::insert(fresh.read_only ? read_only_ : writable_, std::move(entry));
}

void borrowed_memory::remove(const data& ending) {
  if (ending.borrowed_at == 0) return;
  const std::lock_guard held(lock_);
  tree::erase(ending.read_only ? read_only_ : writable_, tree::key_of(ending));
}

}  // namespace sidus::detail
