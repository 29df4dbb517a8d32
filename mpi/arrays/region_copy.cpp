#include "arrays/region_copy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "driver/driver.hpp"

namespace sidus::detail {

struct region_copy::job {
  /// Calls `visit(from, to)` with the offsets of each choice along these dimensions.
  template <class Visit>
  // NOLINTNEXTLINE(misc-no-recursion): the depth is the rank.
  static void walk(std::span<const box::repeat> repeats, table_word from, table_word to, const Visit& visit) {
    if (repeats.empty()) return visit(from, to);
    const box::repeat outer = repeats.back();
    for (table_word k = 0; k != outer.count; ++k)
      walk(repeats.first(repeats.size() - 1), from + k * outer.from_pitch, to + k * outer.to_pitch, visit);
  }

  static void on_host(void* closure, void* /*queue*/, const binding* const* bindings) {
    auto* const target = static_cast<std::byte*>(bindings[0]->address);
    for (const box& each : static_cast<job*>(closure)->copy->on_host_) {
      const auto* const source = static_cast<const std::byte*>(bindings[1 + each.source]->address);
      walk(each.repeats, each.from, each.to, [&](table_word from, table_word to) {
        std::memcpy(target + to, source + from, static_cast<std::size_t>(each.run_bytes));
      });
    }
  }

  static void on_device(void* closure, void* queue, const binding* const* bindings) {
    const auto size = [](table_word bytes) { return static_cast<std::size_t>(bytes); };
    std::vector<box_copy> copies;
    for (const box& each : static_cast<job*>(closure)->copy->on_device_) {
      // A driver takes two dimensions, if they go forwards.
      std::array<box::repeat, 2> taken{{{1, each.run_bytes, each.run_bytes}, {1, 0, 0}}};
      std::vector<box::repeat> others;
      for (std::size_t next = 0; const box::repeat& repeat : each.repeats) {
        (next != taken.size() && repeat.from_pitch > 0 ? taken[next++] : others.emplace_back()) = repeat;
      }
      const auto& [rows, planes] = taken;
      walk(others, each.from, each.to, [&, &rows = rows, &planes = planes](table_word from, table_word to) {
        const buffer_copy first{{bindings[0]->address, size(to), size(rows.to_pitch)},
                                {bindings[1 + each.source]->address, size(from), size(rows.from_pitch)},
                                size(each.run_bytes),
                                size(rows.count)};
        copies.push_back({first, size(planes.count), size(planes.to_pitch), size(planes.from_pitch)});
      });
    }
    static_cast<stream*>(queue)->copy_boxes(copies);
  }

  /// One for each set of processors.
  static constexpr auto describe() {
    std::array<operation_type, 1U << processor_kinds> types{};
    for (std::size_t kinds = 0; kinds != types.size(); ++kinds) {
      types[kinds] = describe_closure<job>();
      for (std::size_t kind = 0; kind != processor_kinds; ++kind) {
        if ((kinds >> kind & 1U) != 0) types[kinds].bodies[kind] = kind == 0 ? &on_host : &on_device;
      }
    }
    return types;
  }

  std::shared_ptr<const region_copy> copy;
};

signed_coordinates strides_of(const data& target, bool on_device) {
  coordinates extents{};
  std::copy_n(target.shape.extents(), target.shape.rank(), extents.begin());
  signed_coordinates strides = packed_strides(extents, target.shape.rank());
  if (!on_device) std::copy_n(target.shape.strides(), target.shape.rank(), strides.begin());
  return strides;
}

void region_copy::add(bool on_device, data& source, const cell_layout& from, const cell_layout& to,
                      const signed_coordinates& extents) {
  const auto [place, is_new] = places_.try_emplace(&source, sources_.size());
  if (is_new) sources_.push_back(&source);
  const auto bytes = static_cast<table_word>(target_->shape.element_bytes());
  box added{place->second, from.offset * bytes, to.offset * bytes, bytes};
  for (std::size_t d = 0; d != rank_; ++d) {
    const box::repeat next{extents[d], from.strides[d] * bytes, to.strides[d] * bytes};
    const auto continues = [&next](table_word from_bytes, table_word to_bytes) {
      return next.from_pitch == from_bytes && next.to_pitch == to_bytes;
    };
    box::repeat* const last = added.repeats.empty() ? nullptr : &added.repeats.back();
    if (next.count == 1) continue;
    if (last == nullptr && continues(added.run_bytes, added.run_bytes)) {
      added.run_bytes *= next.count;
    } else if (last != nullptr && continues(last->count * last->from_pitch, last->count * last->to_pitch)) {
      last->count *= next.count;
    } else {
      added.repeats.push_back(next);
    }
  }
  (on_device ? on_device_ : on_host_).push_back(std::move(added));
}

void region_copy::submit(std::shared_ptr<const region_copy> copy, cluster_state& cluster, const label& name,
                         std::uint8_t processors, int priority) {
  static constexpr auto types = job::describe();
  std::vector<use> uses{{copy->target_, mode::write}};
  for (data* source : copy->sources_) uses.push_back({source, mode::read});
  job closure{std::move(copy)};
  cluster.tasks().submit({name, &types[processors], &closure, uses, priority});
}

}  // namespace sidus::detail
