#pragma once

// Finds the type that a task's CPU body returns, and gives the body somewhere to put the value.

#include <tuple>
#include <type_traits>
#include <utility>

#include <sidus/detail/erasure.hpp>

namespace sidus::detail {

template <class... Types>
struct type_list {};
template <class... Left, class... Right>
type_list<Left..., Right...> operator+(type_list<Left...>, type_list<Right...>);

template <class Part>
auto views_from(const Part* /*part*/) {
  if constexpr (Part::role == part::access) {
    return type_list<decltype(std::declval<typename Part::binder>().template bind<cpu_processor>(nullptr))>{};
  } else {
    return type_list<>{};
  }
}
type_list<> arguments_from(const void* other);
template <class... Values>
type_list<Values&...> arguments_from(const argument_list<Values...>* part);
type_list<> cpu_body_from(const void* other);
template <class Function>
type_list<Function> cpu_body_from(const body<cpu_processor, Function>* part);

/// A body that does not fit counts as returning nothing, so that `submit` gets to explain what is wrong.
template <class Bodies, class Parameters>
struct returned {
  using type = void;
};
template <class Function, class... Parameters>
  requires std::is_invocable_v<Function&, Parameters...>
struct returned<type_list<Function>, type_list<Parameters...>> {
  using type = std::decay_t<std::invoke_result_t<Function&, Parameters...>>;
};

template <class... Arguments>
using returned_by = typename returned<
    decltype((type_list<>{} + ... + cpu_body_from(static_cast<const part_of<Arguments>*>(nullptr)))),
    decltype((type_list<>{} + ... + views_from(static_cast<const part_of<Arguments>*>(nullptr))) +
             (type_list<>{} + ... + arguments_from(static_cast<const part_of<Arguments>*>(nullptr))))>::type;

/// Passes an argument of `spawn` on, but replaces the CPU body's function by `wrap(function)`.
template <class Argument, class Wrap>
decltype(auto) wrap_cpu_body(Argument&& argument, const Wrap& wrap) {
  constexpr part role = part_of<Argument>::role;
  static_assert(role == part::cpu_body || !is_body(role),
                "sidus: a task that returns a value has only a CPU body; let a device body write a handle");
  if constexpr (role == part::cpu_body) {
    return wrap(part_of<Argument>{std::forward<Argument>(argument)}.function);
  } else {
    return std::forward<Argument>(argument);
  }
}

}  // namespace sidus::detail
