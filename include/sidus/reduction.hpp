#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/detail/arithmetic.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/detail/operands.hpp>

namespace sidus {

enum class fold_order : std::uint8_t {
  /// Each worker gathers its tasks' contributions in one copy. Rounding may differ from run to run.
  any,
  /// Each task gets a copy of its own, and they are folded in a tree that the order of submission alone
  /// decides. The result has the same bits under any schedule, if each body's does on any processor.
  fixed,
};

namespace detail {

class stream;

/// How a reduction's copies start and are added up. `line` is a device's stream, or null on the host.
struct SIDUS_API reduction_rule : std::enable_shared_from_this<reduction_rule> {
  explicit reduction_rule(fold_order chosen) : order(chosen) {}
  virtual ~reduction_rule() = default;

  virtual void start(stream* line, data& copy, const binding& at) const = 0;
  /// `from` is packed. `at` has the bindings of the two handles.
  virtual void fold(stream* line, data& into, data& from, const binding* const* at) const = 0;
  /// Gives `into` the value of `from`. Returns false, having done nothing, to have it started and folded
  /// into.
  [[nodiscard]] virtual bool assign(stream* /*line*/, data& /*into*/, data& /*from*/,
                                    const binding* const* /*at*/) const {
    return false;
  }
  /// Sets the streams that a fold on a device may use.
  virtual void choose_streams(node& /*fold*/) const {}
  /// What a device must know before it calls any of the first three.
  [[nodiscard]] virtual kernel_traits traits(processor /*kind*/) const { return {}; }
  /// If not, they run only on the host for this handle.
  [[nodiscard]] virtual bool suits_devices(const data& /*target*/) const { return true; }

  const fold_order order;
  /// A bit for each kind of processor that the function can run on.
  std::uint8_t starts_on = 1;
  std::uint8_t folds_on = 1;
  /// Whether contributions call `start` themselves, on a copy that they write and do not read.
  bool starts_in_tasks = false;
  /// Whether contributions wait for the handle's earlier users.
  bool follows_earlier_users = false;
};

/// Consecutive elements in a handle's host buffer.
struct element_run {
  void* first;
  std::size_t length;
};
/// The run after the last is empty.
SIDUS_API element_run run_of(const data& target, std::size_t index);

/// A rule that works element by element, on a device with the driver's own kernels unless it has a body.
struct SIDUS_API element_rule : reduction_rule {
  using reduction_rule::reduction_rule;

  void start(stream* line, data& copy, const binding& at) const final;
  void fold(stream* line, data& into, data& from, const binding* const* at) const final;
  [[nodiscard]] bool assign(stream* line, data& into, data& from, const binding* const* at) const final;
  [[nodiscard]] bool suits_devices(const data& target) const final;

 protected:
  /// `identity` lives as long as the rule. `bodies` has a bit for each kind that `fold_by_body` serves.
  void offer_devices(std::span<const std::byte> identity, std::optional<arithmetic> standard,
                     std::uint8_t bodies);

 private:
  virtual void start_on_host(data& copy) const = 0;
  virtual void fold_on_host(data& into, const void* from) const = 0;
  /// The two bindings have one dimension.
  virtual void fold_by_body(processor kind, void* queue, const binding& into, const binding& from) const = 0;

  std::span<const std::byte> identity_bytes_;
  std::optional<arithmetic> standard_;
  std::uint8_t bodies_ = 0;
};

template <class Body>
concept device_body = Body::role == body_on(processor::cuda) || Body::role == body_on(processor::opencl);

template <class T, class Combine, class... Bodies>
struct typed_rule final : element_rule {
  typed_rule(T neutral, Combine function, fold_order chosen, Bodies... on_devices)
      : element_rule(chosen),
        identity(std::move(neutral)),
        combine(std::move(function)),
        bodies(std::move(on_devices)...) {
    constexpr unsigned kinds = (0U | ... | (1U << static_cast<unsigned>(Bodies::role)));
    static_assert(std::popcount(kinds) == sizeof...(Bodies),
                  "sidus: a reduction has one body for each kind of device");
    static_assert(kinds == 0 || std::is_trivially_copyable_v<T>,
                  "sidus: a reduction with a device body needs trivially copyable elements");
    if constexpr (std::is_trivially_copyable_v<T>)
      offer_devices(std::as_bytes(std::span(&identity, 1)), arithmetic_of<T, Combine>(), kinds);
  }

  void start_on_host(data& copy) const override {
    for_each_element(copy, [&](T& element) { element = identity; });
  }
  void fold_on_host(data& into, const void* from) const override {
    const T* next = static_cast<const T*>(from);
    for_each_element(into, [&](T& sum) { sum = combine(std::move(sum), *next++); });
  }
  void fold_by_body([[maybe_unused]] processor kind, [[maybe_unused]] void* queue,
                    [[maybe_unused]] const binding& into,
                    [[maybe_unused]] const binding& from) const override {
    ((Bodies::role == body_on(kind) ? call(std::get<Bodies>(bodies), queue, into, from) : void()), ...);
  }

  template <class Body>
  static void call(const Body& chosen, void* queue, const binding& into, const binding& from) {
    using device = typename Body::processor_type;
    device::call(chosen.function, queue, typename device::template view_type<T, 1>(into),
                 typename device::template view_type<const T, 1>(from));
  }

  template <class Visit>
  static void for_each_element(const data& target, Visit visit) {
    for (std::size_t index = 0;; ++index) {
      const element_run run = run_of(target, index);
      if (run.length == 0) return;
      for (std::size_t i = 0; i != run.length; ++i) visit(static_cast<T*>(run.first)[i]);
    }
  }

  T identity;
  Combine combine;
  std::tuple<Bodies...> bodies;
};

template <class Access>
struct reducing : Access {
  std::shared_ptr<const reduction_rule> rule;
};

}  // namespace detail

/// How contributions are combined, element by element: `reduction<double> sum(0.0, std::plus{})`.
/// `combine(a, b)` is associative and commutative, leaves `a` as it is when `b` is `identity`, and may be
/// called on several threads at once. Copies of a reduction are the same reduction.
///
/// Devices fold `std::plus`, `std::multiplies`, `std::ranges::min` and `std::ranges::max` on integers,
/// `float` and `double` by themselves. Any other reduction is folded on the host, unless it has device
/// bodies.
template <class T>
class reduction {
 public:
  /// A body is `on_cuda` or `on_opencl` of `function(queue, into, from)`. Its views have one dimension and
  /// equal sizes, and it enqueues `into[i] = combine(into[i], from[i])` for every `i`.
  template <class Combine, detail::device_body... Bodies>
    requires std::is_invocable_r_v<T, const Combine&, T, const T&>
  reduction(T identity, Combine combine, Bodies... bodies)
      : reduction(std::move(identity), std::move(combine), fold_order::any, std::move(bodies)...) {}
  /// The same with a choice of order.
  template <class Combine, detail::device_body... Bodies>
    requires std::is_invocable_r_v<T, const Combine&, T, const T&>
  reduction(T identity, Combine combine, fold_order order, Bodies... bodies)
      : state_(std::make_shared<detail::typed_rule<T, Combine, Bodies...>>(
            std::move(identity), std::move(combine), order, std::move(bodies)...)) {}
  /// There is no move, so a reduction is never empty.
  reduction(const reduction&) = default;
  reduction& operator=(const reduction&) = default;
  ~reduction() = default;

 private:
  friend struct detail::door;
  std::shared_ptr<const detail::reduction_rule> state_;
};

/// The body gets a private copy, and combines its contribution into what that holds. Consecutive tasks with
/// one reduction run together. The next other use of the handle finds the copies folded into its old value,
/// or into the identity if it had none.
template <detail::accessible Data, class T>
[[nodiscard]] auto reduce(const Data& data, const reduction<T>& how) {
  static_assert(!detail::composed<Data>, "sidus: reduce the parts of a compound one by one");
  if constexpr (detail::single<Data>) {
    static_assert(std::is_same_v<typename decltype(sidus_operand(data))::element, T>,
                  "sidus: the reduction is for another type of element");
  } else if constexpr (detail::listed<Data>) {
    static_assert(std::is_same_v<typename decltype(detail::operand_of(*std::begin(data)))::element, T>,
                  "sidus: the reduction is for another type of element");
  }
  auto made = detail::make_access<detail::mode::reduce>(data, detail::door::inside(how));
  return detail::reducing<decltype(made)>{std::move(made), detail::door::state(how)};
}

}  // namespace sidus
