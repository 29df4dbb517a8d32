#include "arrays.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "optional_parts.hpp"

namespace sidus::python {
namespace {

using numbers = std::vector<std::size_t>;

/// The lists are by dimension.
detail::array_description describe_array(const value_format& format, int element_class,
                                         const numbers& extents, const numbers& tile, const numbers& ghosts,
                                         const numbers& boundaries, bool corners, const nb::bytes& constant) {
  detail::array_description made{format.element_bytes, static_cast<detail::element_class>(element_class),
                                 extents.size()};
  for (std::size_t d = 0; d != made.rank; ++d) {
    made.extents.at(d) = extents[d];
    made.tile[d] = tile.at(d);
    made.ghosts.widths[d] = ghosts.at(d);
    made.ghosts.boundaries[d] = static_cast<mpi::boundary>(boundaries.at(d));
  }
  made.ghosts.corners = corners;
  const auto* const bytes = static_cast<const std::byte*>(constant.data());
  made.ghosts.value.assign(bytes, bytes + constant.size());
  made.row_major = format.axes.at(0) != 0;
  return made;
}

mpi::owners owners_on_grid(bool is_cyclic) {
  return is_cyclic ? mpi::owners::block_cyclic() : mpi::owners::blocked();
}

/// The table has the owner of each tile, with dimension 0 counting fastest.
mpi::owners owners_in_table(const numbers& counts, const std::vector<int>& table) {
  return mpi::owners::mapped([counts, table](mpi::owners::position at) {
    std::size_t number = 0;
    for (std::size_t d = counts.size(); d-- != 0;) number = number * counts[d] + at[d];
    return table.at(number);
  });
}

python_array own_array(python_cluster& world, const detail::array_pointer& made, nb::handle format) {
  return {wrapped<value_format>(format), wrapped<runtime_object>(make_object<runtime_object>(world, made))};
}

python_array create_array(python_cluster& world, std::string_view name, nb::handle format,
                          const detail::array_description& wanted, const mpi::owners& owners) {
  const context_call call(world, on_signal::carry_on);
  return own_array(
      world,
      detail::create_array(detail::door::state(world.typed()), label(name, call.where), wanted, owners),
      format);
}

python_array create_like(const python_array& self, python_cluster& world, std::string_view name) {
  const context_call call(world, on_signal::carry_on);
  return own_array(
      world,
      detail::create_array_like(detail::door::state(world.typed()), label(name, call.where), self.core()),
      self.format.object());
}

python_handle tile_at(const python_array& self, python_cluster& world, const numbers& position) {
  const context_call call(world, on_signal::carry_on);
  return {self.core().tile(self.core().tile_number(position, call.where), call.where), self.format,
          self.owner};
}

void redistribute(const python_array& self, python_cluster& world, const mpi::owners& owners) {
  const context_call call(world, on_signal::carry_on);
  detail::redistribute_array(self.core(), owners, call.where);
}

/// Each use is an array, a mode, and whether the tile is to have its ghosts.
void visit_tiles(python_cluster& world, std::string_view name,
                 const std::vector<std::tuple<python_array, int, bool>>& given, bool copies_on_devices,
                 const nb::callable& visit) {
  context_call call(world);
  std::vector<detail::loop_use> uses;
  uses.reserve(given.size());
  for (const auto& [array, mode, has_ghosts] : given) {
    uses.push_back({{nullptr, static_cast<detail::mode>(mode)},
                    &array.core(),
                    has_ghosts ? detail::operand_kind::ghosted : detail::operand_kind::array});
    world.local().keep_for_recording(array.owner);
  }
  const auto visit_tile = [&](const detail::tile_box& box, std::span<detail::data* const> tiles) {
    call.lock();
    std::vector<python_handle> handles;
    for (detail::data* const tile : tiles) {
      const auto& array = std::get<python_array>(given[handles.size()]);
      handles.push_back({tile, array.format, array.owner});
    }
    visit(numbers(box.first.begin(), box.first.end()), numbers(box.extents.begin(), box.extents.end()),
          handles);
  };
  // Only the kind of a pinned worker counts here.
  const detail::worker_choice copiers{.pinned = !copies_on_devices, .kind = processor::cpu};
  detail::visit_array_tiles(*detail::door::inside(world.typed()), label(name, call.where), uses, copiers,
                            visit_tile);
  call.lock();
}

}  // namespace

void bind_arrays(nb::module_& core) {
  const nb::class_<detail::array_description> description(core, "ArrayDescription");
  const nb::class_<mpi::owners> owners(core, "Owners");
  nb::class_<python_array>(core, "Array")
      .def_prop_ro("format", [](const python_array& self) { return self.format.object(); })
      .def("like", &create_like)
      .def("tile", &tile_at)
      .def("redistribute", &redistribute);
  core.def("describe_array", &describe_array)
      .def("owners_on_grid", &owners_on_grid)
      .def("owners_in_table", &owners_in_table)
      .def("create_array", &create_array)
      .def("visit_tiles", &visit_tiles);
}

}  // namespace sidus::python
