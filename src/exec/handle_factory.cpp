#include "exec/handle_factory.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "base/diagnostics.hpp"
#include "exec/admission.hpp"
#include "exec/node_builder.hpp"

namespace sidus::detail {
namespace {

layout checked_layout(const registration& wanted) {
  try {
    const layout shape(wanted.element_bytes, wanted.extents, wanted.strides);
    if (wanted.borrowed && wanted.address == nullptr && shape.packed_bytes() != 0) {
      throw std::invalid_argument("its pointer is null");
    }
    if (!wanted.borrowed && wanted.object != nullptr && wanted.object->create == nullptr) {
      throw std::invalid_argument(
          "its type has no default constructor, so the handle needs an object to borrow");
    }
    return shape;
  } catch (const std::invalid_argument& reason) {
    misuse(wanted.name.where, fmt::format("cannot create \"{}\": {}", wanted.name.text, reason.what()));
  }
}

}  // namespace

struct handle_factory::release_operation {
  static constexpr node_kind kind_of_node = node_kind::release;

  bool start(node& self, const failure_ptr& failed_read) const {
    // A value whose home is a device is not read here.
    const failure_ptr failed_input =
        target->home != memory_id::host ? coherence::failure_of(*target) : failed_read;
    if (failed_input && how == ending::reported) {
      factory->with_.failures.blame_unless_reported(ref_to(self), failed_input);
    } else if (failed_input && !failed_input->reported) {
      warn(fmt::format("\"{}\" ends without a valid value: {}", target->name, failed_input->message));
      // A value that merely could not come to the host has failed no task, but is now lost.
      if (target->borrowed && failed_input->log == nullptr && failed_input->absent_from == nullptr)
        factory->with_.failures.blame(ref_to(self), failed_input);
    }
    factory->with_.values.free_buffers(*target);
    if (target->updated_by_waits) factory->borrowed_.remove(*target);
    if (how != ending::detached) delete target;
    return true;
  }

  handle_factory* factory;
  data* target;
  ending how;
};

std::unique_ptr<data> handle_factory::describe(std::shared_ptr<engine> owner, const registration& wanted) {
  auto fresh = std::make_unique<data>(std::move(owner), wanted.name, checked_layout(wanted), wanted.object);
  fresh->borrowed = fresh->updated_by_waits = wanted.borrowed;
  fresh->read_only = wanted.read_only;
  fresh->host.address = const_cast<void*>(wanted.address);
  return fresh;
}

void handle_factory::adopt(data& fresh) {
  checker* const checks = with_.checks;
  if (checks != nullptr) checks->note_creation(fresh);
  const bool is_exclusive = fresh.leaves_value() && fresh.updated_by_waits;  // C handles may overlap.
  try {
    if (is_exclusive) borrowed_.add(fresh);
    if (is_exclusive && checks != nullptr) checks->note_borrowing(fresh);
    with_.values.adopt(fresh);
  } catch (...) {
    if (is_exclusive) borrowed_.remove(fresh);
    if (checks != nullptr) checks->note_end(fresh);
    throw;
  }
}

std::unique_ptr<data> handle_factory::describe_private(const registration& wanted) const {
  // The engine outlives it, and counting references would make every thread write one line.
  auto fresh = describe(std::shared_ptr<engine>(std::shared_ptr<engine>(), &owner_), wanted);
  if (with_.checks != nullptr) with_.checks->note_creation(*fresh);
  return fresh;
}

std::unique_ptr<data> handle_factory::create(const registration& wanted) {
  auto fresh = describe_private(wanted);
  with_.values.adopt(*fresh);
  return fresh;
}

std::unique_ptr<data> handle_factory::create_like(const data& model) {
  auto fresh = describe_private({.name = label(model.name, model.where),
                                 .element_bytes = model.shape.element_bytes(),
                                 .extents = {model.shape.extents(), model.shape.rank()},
                                 .object = model.object});
  model.interface->describe_like(model, *fresh);
  with_.values.adopt(*fresh);
  return fresh;
}

std::unique_ptr<data> handle_factory::create_scratch(const use& wanted, std::source_location where) {
  const auto* shape = static_cast<const scratch_shape*>(wanted.details);
  std::unique_ptr<data> memory =
      shape == nullptr
          ? create_like(*wanted.target)
          : create({label("scratch", where), shape->element_bytes, {shape->extents, shape->rank}});
  memory->scratch = true;
  return memory;
}

void handle_factory::destroy(data& target) noexcept {
  with_.values.free_buffers(target);
  delete &target;
}

linked_node handle_factory::link_release(data& target, ending how) {
  // Over the caller's memory it reads, which brings the value home.
  const use what{&target, target.borrowed && target.has_value ? mode::read_write : mode::write};
  const linked_node linked = with_.builder.link_operation(release_operation{this, &target, how},
                                                          label("release", target.where), {&what, 1});
  with_.memory.frees(linked.self, target);
  return linked;
}

void handle_factory::check(const data* target, const label& user) const {
  if (target == nullptr)
    misuse(user.where, fmt::format("\"{}\" was given an empty or moved-from handle", user.text));
  if (with_.checks != nullptr) with_.checks->require_alive(target, user);
  if (target->owner.get() != &owner_) {
    misuse(user.where, fmt::format("\"{}\" was given \"{}\", a handle of another runtime{}", user.text,
                                   target->name, target->is_detached ? " that has ended" : ""));
  }
}

}  // namespace sidus::detail
