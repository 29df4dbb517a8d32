#include "exec/copy_task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/diagnostics.hpp"
#include "driver/driver.hpp"
#include "graph/operation.hpp"

namespace sidus::detail {
namespace {

struct copy_job {
  static void on_host(void* closure, void* /*queue*/, const binding* const* /*bindings*/) {
    const auto [to, from] = *static_cast<copy_job*>(closure);
    if (to != from) from->interface->copy_on_host(*from, *to);
  }

  static void on_device(void* closure, void* queue, const binding* const* bindings) {
    const auto [to, from] = *static_cast<copy_job*>(closure);
    if (to != from && from->bytes() != 0)
      static_cast<stream*>(queue)->copy(bindings[0]->address, bindings[1]->address, from->bytes());
  }

  data* to;
  data* from;
};

constexpr operation_type describe_copy(bool on_devices) {
  operation_type type = describe_closure<copy_job>();
  type.bodies[0] = &copy_job::on_host;
  if (on_devices) set_device_bodies(type, &copy_job::on_device);
  return type;
}
constexpr operation_type array_copy = describe_copy(true);
constexpr operation_type object_copy = describe_copy(false);

std::string describe_extents(const layout& shape) {
  std::string text;
  for (std::size_t d = 0; d != shape.rank(); ++d)
    text += fmt::format("{}{}", d != 0 ? " by " : "", shape.extents()[d]);
  return text;
}

}  // namespace

void check_copy(std::span<const use> to, std::span<const use> from, std::source_location where) {
  if (to.size() != from.size())
    misuse(where, fmt::format("cannot copy {} handles into {}", from.size(), to.size()));
  for (std::size_t index = 0; index != to.size(); ++index) {
    const data& target = *to[index].target;
    const data& source = *from[index].target;
    if (std::equal(target.shape.extents(), target.shape.extents() + target.shape.rank(),
                   source.shape.extents()))
      continue;
    misuse(where, fmt::format("cannot copy \"{}\", of {} elements, into \"{}\", of {}", source.name,
                              describe_extents(source.shape), target.name, describe_extents(target.shape)));
  }
}

task copy_through(const std::function<task(const submission&)>& submit, data& to, data& from,
                  std::source_location where) {
  copy_job job{&to, &from};
  const std::array uses{use{&to, mode::write}, use{&from, mode::read}};
  return submit(
      {label("sidus::copy", where), from.object != nullptr ? &object_copy : &array_copy, &job, uses, 0});
}

}  // namespace sidus::detail
