#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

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

template <class T, class Combine>
struct typed_rule final : reduction_rule {
  typed_rule(T neutral, Combine function, fold_order chosen)
      : reduction_rule(chosen), identity(std::move(neutral)), combine(std::move(function)) {}

  void start(stream* /*line*/, data& copy, const binding& /*at*/) const override {
    for_each_element(copy, [&](T& element) { element = identity; });
  }
  void fold(stream* /*line*/, data& into, data& /*from*/, const binding* const* at) const override {
    const T* next = static_cast<const T*>(at[1]->address);
    for_each_element(into, [&](T& sum) { sum = combine(std::move(sum), *next++); });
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
};

template <class Access>
struct reducing : Access {
  std::shared_ptr<const reduction_rule> rule;
};

}  // namespace detail

/// How contributions are combined, element by element: `reduction<double> sum(0.0, std::plus{})`.
/// `combine(a, b)` is associative and commutative, leaves `a` as it is when `b` is `identity`, and may be
/// called on several threads at once. Copies of a reduction are the same reduction.
template <class T>
class reduction {
 public:
  template <class Combine>
    requires std::is_invocable_r_v<T, const Combine&, T, const T&>
  reduction(T identity, Combine combine, fold_order order = fold_order::any)
      : state_(std::make_shared<detail::typed_rule<T, Combine>>(std::move(identity), std::move(combine),
                                                                order)) {}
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
