// The compiled half of a C++ program's reduction.

#include <array>

#include <sidus/reduction.hpp>

#include "data/data.hpp"
#include "driver/driver.hpp"
#include "sched/places.hpp"

namespace sidus::detail {
namespace {

constexpr std::uint8_t every_processor_kind = (1U << processor_kinds) - 1;

std::size_t element_count(const data& target) { return target.bytes() / target.shape.element_bytes(); }

/// Fills a buffer with elements of any size: the first by a copy from the host, and the rest by doubling.
void fill_by_copies(stream& line, void* buffer, std::span<const std::byte> element, std::size_t bytes) {
  line.upload({buffer, 0, const_cast<std::byte*>(element.data()), element.size(), 1, element.size()});
  for (std::size_t filled = element.size(); filled < bytes; filled *= 2) {
    const std::size_t more = std::min(filled, bytes - filled);
    line.copy_on_device({{buffer, filled, more}, {buffer, 0, more}, more});
  }
}

}  // namespace

void element_rule::offer_devices(std::span<const std::byte> identity, std::optional<arithmetic> standard,
                                 std::uint8_t bodies) {
  identity_bytes_ = identity;
  standard_ = standard;
  bodies_ = bodies;
  starts_on = every_processor_kind;
  folds_on |= standard ? every_processor_kind : bodies;
}

bool element_rule::suits_devices(const data& target) const {
  return target.is_array && !target.interface->manages_devices;
}

void element_rule::start(stream* line, data& copy, const binding& at) const {
  if (line == nullptr) return start_on_host(copy);
  if (copy.bytes() == 0) return;
  if (identity_bytes_.size() > most_pattern_bytes)
    return fill_by_copies(*line, at.address, identity_bytes_, copy.bytes());
  line->fill(at.address, identity_bytes_, element_count(copy));
}

void element_rule::fold(stream* line, data& into, data& /*from*/, const binding* const* at) const {
  if (line == nullptr) return fold_on_host(into, at[1]->address);
  const std::size_t count = element_count(into);
  if (count == 0) return;
  const processor kind = current_worker->kind;
  if ((bodies_ & bit(kind)) == 0) return line->combine(*standard_, at[0]->address, at[1]->address, count);
  const std::size_t stride = 1;
  fold_by_body(kind, line->body_queue(), {at[0]->address, &count, &stride},
               {at[1]->address, &count, &stride});
}

bool element_rule::assign(stream* line, data& into, data& /*from*/, const binding* const* at) const {
  // The host combines with the identity, which changes a negative zero. A fixed order must do the same.
  if (line == nullptr || order == fold_order::fixed || into.bytes() == 0) return false;
  line->copy_boxes(std::array{box_copy{{{at[0]->address}, {at[1]->address}, into.bytes()}}});
  return true;
}

element_run run_of(const data& target, std::size_t index) {
  const layout& shape = target.shape;
  if (index == shape.run_count()) return {};
  return {target.host_bytes() + shape.run_offset(index), shape.run_bytes() / shape.element_bytes()};
}

}  // namespace sidus::detail
