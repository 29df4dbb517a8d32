#pragma once

#include <memory>
#include <span>

#include <sidus/runtime.hpp>

#include "data/borrowed_memory.hpp"
#include "data/coherence.hpp"
#include "diagnose/checker.hpp"
#include "graph/operation.hpp"

namespace sidus::detail {

class admission;
class node_builder;

/// Makes handles and ends them. Those that the program sees are also listed in `handle_registry`; the others
/// are *private*. Thread-safe.
class SIDUS_INTERNAL handle_factory {
 public:
  struct collaborators {
    coherence& values;
    failure_log& failures;
    node_builder& builder;
    admission& memory;
    /// Null unless the checking mode is on.
    checker* checks;
  };
  handle_factory(engine& owner, const collaborators& with) : owner_(owner), with_(with) {}

  /// A handle that has yet to be adopted. Throws `error` for a bad layout.
  [[nodiscard]] static std::unique_ptr<data> describe(std::shared_ptr<engine> owner,
                                                      const registration& wanted);
  /// Prepares one of the program's handles for use. Throws `error` if it overlaps another.
  void adopt(data& fresh);

  /// A private handle ends by `link_release` or, if nothing uses it, `destroy`.
  [[nodiscard]] std::unique_ptr<data> create(const registration& wanted);
  [[nodiscard]] std::unique_ptr<data> create_like(const data& model);
  [[nodiscard]] std::unique_ptr<data> create_scratch(const use& wanted, std::source_location where);
  void destroy(data& target) noexcept;

  enum class ending : std::uint8_t {
    /// A failed value is warned of.
    unobserved,
    /// The program has the task, and so can hear of a failed value.
    reported,
    /// The handle outlives the runtime, and keeps its description.
    detached,
  };
  /// Links the handle's last access, which brings a borrowed value home and frees the buffers.
  [[nodiscard]] linked_node link_release(data& target, ending how = ending::unobserved);

  /// Throws `error` unless the handle is a live one of this runtime.
  void check(const data* target, const label& user) const;
  void check(std::span<const use> uses, const label& user) const {
    for (const use& each : uses) check(each.target, user);
  }

 private:
  struct release_operation;

  [[nodiscard]] std::unique_ptr<data> describe_private(const registration& wanted) const;

  engine& owner_;
  const collaborators with_;
  /// That of the C++ handles.
  borrowed_memory borrowed_;
};

}  // namespace sidus::detail
