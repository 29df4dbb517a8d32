#pragma once

// Checks the arguments of `submit` and turns them into a `submission`.

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <iterator>
#include <new>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <sidus/detail/operands.hpp>
#include <sidus/detail/submission.hpp>
#include <sidus/view.hpp>

namespace sidus::detail {

/// `Processor` says which views and which queue the function gets.
template <class Processor, class Function>
struct body {
  static constexpr part role = Processor::role;
  using processor_type = Processor;
  [[no_unique_address]] Function function;
};

/// The view of a single value, which a CPU body may also take as a reference.
template <class T>
struct value_view : view<T, 0> {
  using view<T, 0>::view;
  operator T&() const { return **this; }
  /// A body that took a value that it writes by copy would lose the write.
  operator std::remove_const_t<std::conditional_t<std::is_array_v<T>, std::nullptr_t, T>>() const
    requires(!std::is_const_v<T>)
  = delete;
};

struct cpu_processor {
  static constexpr part role = part::cpu_body;
  template <class T, std::size_t Rank>
  using view_type = std::conditional_t<Rank == 0, value_view<T>, view<T, Rank>>;

  template <class Function, class... Values>
  static void call(Function& function, void* /*queue*/, Values&&... values) {
    constexpr bool fits = std::is_invocable_v<Function&, Values...>;
    static_assert(fits,
                  "sidus: a CPU body takes one view for each access, in order; read() gives const elements, "
                  "and a value that is written is taken by reference");
    if constexpr (fits) function(std::forward<Values>(values)...);
  }
};

template <class Function>
struct callback {
  static constexpr part role = part::callback;
  [[no_unique_address]] Function function;
};

template <class... Values>
struct argument_list {
  static constexpr part role = part::arguments;
  std::tuple<Values...> values;
};

template <class T>
concept task_part = std::is_same_v<decltype(T::role), const part>;

/// Anything that is not one of our own parts is taken for a CPU body.
template <class T>
using part_of =
    std::conditional_t<task_part<std::decay_t<T>>, std::decay_t<T>, body<cpu_processor, std::decay_t<T>>>;

template <std::size_t... Index>
struct index_list {};
template <std::size_t... Left, std::size_t... Right>
index_list<Left..., Right...> operator+(index_list<Left...>, index_list<Right...>);

template <class Part>
concept lives_in_task = Part::role == part::priority || Part::role == part::workers ||
                        Part::role == part::after || Part::role == part::rank;

template <std::size_t Index, class Part>
struct slot {
  template <class From>
  slot(std::in_place_t /*tag*/, From&& from) : kept{std::forward<From>(from)} {}
  Part& get() { return kept; }
  [[no_unique_address]] Part kept;
};

template <std::size_t Index, lives_in_task Part>
struct slot<Index, Part> {
  slot(std::in_place_t /*tag*/, const Part& /*unused*/) {}
};

/// An access leaves only its binder in the closure, and most have nothing to keep.
template <std::size_t Index, class Part>
  requires(Part::role == part::access && std::is_empty_v<typename Part::binder>)
struct slot<Index, Part> {
  slot(std::in_place_t /*tag*/, const Part& /*unused*/) {}
  static typename Part::binder get() { return {}; }
};

template <std::size_t Index, class Part>
  requires(Part::role == part::access && !std::is_empty_v<typename Part::binder>)
struct slot<Index, Part> {
  slot(std::in_place_t /*tag*/, const Part& from) : kept(from) {}
  const typename Part::binder& get() { return kept; }
  typename Part::binder kept;
};

template <std::size_t Index, class Part>
decltype(auto) part_at(slot<Index, Part>& holder) {
  return holder.get();
}

template <class Part>
inline constexpr std::size_t width_of = 0;
template <class Part>
  requires(Part::role == part::access)
inline constexpr std::size_t width_of<Part> = Part::width;

template <class Indices, class... Parts>
struct closure;

template <std::size_t... Index, class... Parts>
struct closure<std::index_sequence<Index...>, Parts...> : slot<Index, Parts>... {
  template <class... From>
  explicit closure(std::in_place_t tag, From&&... from)
      : slot<Index, Parts>(tag, std::forward<From>(from))... {}

  using accesses =
      decltype((index_list<>{} + ... +
                std::conditional_t<Parts::role == part::access, index_list<Index>, index_list<>>{}));
  static constexpr bool has_lists = (false || ... || (width_of<Parts> == std::dynamic_extent));
  static constexpr std::size_t fixed_uses = has_lists ? 0 : (std::size_t{0} + ... + width_of<Parts>);
  template <part Role>
  static constexpr std::size_t count = (std::size_t{0} + ... + (Parts::role == Role ? 1U : 0U));
  template <part Role>
  static constexpr std::size_t position = (std::size_t{0} + ... + (Parts::role == Role ? Index : 0U));
  static constexpr bool has_body = (false || ... || is_body(Parts::role));
  static constexpr bool repeats_body = (false || ... || (is_body(Parts::role) && count<Parts::role> != 1));
};

template <part Role, class Closure, std::size_t... Access, std::size_t... Index>
void call_body(Closure& parts, void* queue, [[maybe_unused]] const binding* const* bindings,
               index_list<Access...> /*accesses*/, std::index_sequence<Index...> /*indices*/) {
  auto& chosen = detail::part_at<Closure::template position<Role>>(parts);
  using processor = typename std::remove_reference_t<decltype(chosen)>::processor_type;
  [[maybe_unused]] std::size_t first[sizeof...(Access) + 1] = {};
  ((first[Index + 1] = first[Index] + detail::part_at<Access>(parts).count()), ...);
  const auto call = [&](auto&... extra) {
    processor::call(chosen.function, queue,
                    detail::part_at<Access>(parts).template bind<processor>(bindings + first[Index])...,
                    extra...);
  };
  if constexpr (Closure::template count<part::arguments> != 0) {
    std::apply(call, detail::part_at<Closure::template position<part::arguments>>(parts).values);
  } else {
    call();
  }
}

template <class Closure>
struct erased {
  template <part Role>
  static void run(void* parts, void* queue, const binding* const* bindings) {
    detail::call_body<Role>(*static_cast<Closure*>(parts), queue, bindings, typename Closure::accesses{},
                            std::make_index_sequence<Closure::template count<part::access>>{});
  }

  static void call_back(void* parts, const std::exception_ptr& failure) {
    auto& function =
        detail::part_at<Closure::template position<part::callback>>(*static_cast<Closure*>(parts)).function;
    if constexpr (std::is_invocable_v<decltype(function), const std::exception_ptr&>) {
      function(failure);
    } else {
      function();
    }
  }

  static void move(void* to, void* from) { ::new (to) Closure(std::move(*static_cast<Closure*>(from))); }
  static void destroy(void* parts) noexcept { static_cast<Closure*>(parts)->~Closure(); }

  template <class Part>
  static constexpr void add_body(task_type& type) {
    constexpr auto index = static_cast<std::size_t>(Part::role);
    if constexpr (index < processor_kinds) {
      type.bodies[index] = &run<Part::role>;
    } else if constexpr (is_body(Part::role)) {
      type.batches[index - processor_kinds] = &Part::template erased_for<Closure>;
    }
  }

  template <class Indices, class... Parts>
  static constexpr task_type describe(const closure<Indices, Parts...>* /*parts*/, bool has_future) {
    task_type type;
    type.has_future = has_future;
    (add_body<Parts>(type), ...);
    if constexpr (Closure::template count<part::callback> != 0) type.callback = &call_back;
    if constexpr (!std::is_trivially_destructible_v<Closure>) type.destroy = &destroy;
    type.move = &move;
    type.closure_bytes = sizeof(Closure);
    type.closure_alignment = alignof(Closure);
    return type;
  }
};

template <class Closure, bool HasFuture>
inline constexpr task_type type_of =
    erased<Closure>::describe(static_cast<const Closure*>(nullptr), HasFuture);

template <class Argument>
std::size_t count_uses(const Argument& argument) {
  if constexpr (part_of<Argument>::role == part::access) {
    return argument.count();
  } else {
    return 0;
  }
}

template <bool Distributed, class Argument>
void note_argument(const Argument& argument, use*& next_use, submission& erased) {
  if constexpr (part_of<Argument>::role == part::access) {
    if constexpr (requires { Argument::distributed; }) {
      static_assert(Argument::distributed == Distributed,
                    "sidus: runtime::submit takes local handles, and cluster::submit takes distributed ones");
    }
    argument.list(next_use);
  } else if constexpr (part_of<Argument>::role == part::priority) {
    erased.priority = argument.level;
  } else if constexpr (part_of<Argument>::role == part::workers) {
    argument.narrow(erased.workers);
  } else if constexpr (part_of<Argument>::role == part::after) {
    erased.after = argument.tasks.data();
    erased.after_count = argument.tasks.size();
  } else if constexpr (part_of<Argument>::role == part::rank) {
    static_assert(Distributed && sizeof(Argument) != 0, "sidus: only cluster::submit chooses a rank");
    erased.executor = &argument.choice;
  }
}

/// An access to futures, which the task follows by edges.
template <class Argument>
concept has_producers = requires { &std::decay_t<Argument>::list_producers; };

template <class Argument, class Tasks>
void note_producers(const Argument& argument, Tasks& producers) {
  if constexpr (has_producers<Argument>) argument.list_producers(producers);
}

/// Calls `sink` with the submission that `arguments` describe.
template <bool Distributed, bool HasFuture = false, class Sink, class... Arguments>
auto erase_task(Sink sink, const label& name, Arguments&&... arguments) {
  using parts = closure<std::index_sequence_for<Arguments...>, part_of<Arguments>...>;
  static_assert(parts::has_body, "sidus: a task needs a body");
  static_assert(!parts::repeats_body,
                "sidus: a task has one body for each kind of processor; wrap handles in read(), write() or "
                "read_write(), and plain values in arguments()");
  // NOLINTBEGIN(misc-redundant-expression): it takes equal counts for equal expressions.
  static_assert(parts::template count<part::callback> <= 1 && parts::template count<part::priority> <= 1 &&
                    parts::template count<part::arguments> <= 1 && parts::template count<part::after> <= 1,
                "sidus: on_done(), priority(), after() and arguments() may each be given once");
  static_assert(parts::template count<part::rank> <= 1, "sidus: a task's rank may be chosen once");
  // NOLINTEND(misc-redundant-expression)
  static_assert(alignof(parts) <= 64, "sidus: a body's captures may be aligned to at most 64 bytes");

  std::conditional_t<parts::has_lists, std::vector<use>, std::array<use, parts::fixed_uses>> uses;
  if constexpr (parts::has_lists) uses.resize((detail::count_uses(arguments) + ...));
  [[maybe_unused]] use* next_use = uses.data();
  submission erased{name, &type_of<parts, HasFuture>, nullptr, uses, 0};
  (detail::note_argument<Distributed>(arguments, next_use, erased), ...);
  constexpr bool reads_futures = (false || ... || has_producers<Arguments>);
  [[maybe_unused]] std::conditional_t<reads_futures, std::vector<task>, int> edges{};
  if constexpr (reads_futures) {
    using edge = typename decltype(edges)::value_type;
    std::copy_n(static_cast<const edge*>(erased.after), erased.after_count, std::back_inserter(edges));
    (detail::note_producers(arguments, edges), ...);
    erased.after = edges.data();
    erased.after_count = edges.size();
  }
  parts kept(std::in_place, std::forward<Arguments>(arguments)...);
  erased.closure = &kept;
  return sink(erased);
}

}  // namespace sidus::detail
