#include "arrays/private_handles.hpp"

#include <array>

#include "base/diagnostics.hpp"
#include "replay/recording_registry.hpp"
#include "replay/recording_state.hpp"

namespace sidus::detail {
namespace {

struct kept_memory final : interface_state {
  explicit kept_memory(std::shared_ptr<const void> memory) : kept(std::move(memory)) {}
  std::shared_ptr<const void> kept;
};

}  // namespace

void private_releaser::operator()(data* target) const noexcept try {
  if (!target->borrowed || target->owner->stopped() || target->owner->is_abandoned())
    return data_releaser{}(target);
  engine& runtime = *target->owner;
  // A recording keeps the other handles that end while it is made, but would not keep one that borrows.
  if (recording_state* const open = recording_state::of(runtime.threads().mine());
      open != nullptr && open->names(*target))
    return open->end_later([target] { private_releaser{}(target); });
  runtime.recordings().end_handle(
      *target, [](data& ending) noexcept { ending.owner->handles().release_unobserved(ending); });
} catch (const std::bad_alloc&) {
  fatal("there is no memory to end an array");
}

private_handle make_private(cluster_state& cluster, const label& name, std::size_t element_bytes,
                            std::span<const std::size_t> extents, int owner, std::int64_t id) {
  private_handle made(cluster.runtime().handles().create({name, element_bytes, extents}).release());
  cluster.handles().give_owner(*made, id, owner);
  return made;
}

private_handle make_constant(cluster_state& cluster, const label& name, std::size_t element_bytes,
                             std::size_t count, std::shared_ptr<const void> elements) {
  const std::array extents{count};
  const std::array strides{std::size_t{1}};
  registration wanted{name, element_bytes, extents, true, elements.get(), strides};
  wanted.read_only = true;
  private_handle made(cluster.runtime().handles().create(wanted).release());
  made->description = std::make_unique<kept_memory>(std::move(elements));
  cluster.handles().give_owner(*made, unshared_id, cluster.messages().rank());
  return made;
}

}  // namespace sidus::detail
