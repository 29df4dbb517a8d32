#pragma once

// Checks the arguments of `for_each` and turns them into a `loop_request`.

#include <cstddef>
#include <memory>
#include <tuple>
#include <type_traits>

#include <sidus/detail/loop_request.hpp>
#include <sidus/detail/operands.hpp>
#include <sidus/reduction.hpp>

// One program may have loops from both compilers, so whatever differs has a different name for the linker.
#ifdef __CUDACC__
#include <sidus/detail/cuda_loop.hpp>
#define SIDUS_DETAIL_COMPILER with_cuda
#define SIDUS_DETAIL_LOOP cuda_loop
#else
#include <sidus/detail/cpu_loop.hpp>
#define SIDUS_DETAIL_COMPILER without_cuda
#define SIDUS_DETAIL_LOOP cpu_loop
#endif

namespace sidus::detail {

template <class T, std::size_t Rank, mode How, bool Ghosts>
struct array_access {
  static constexpr bool distributed = true;
  static constexpr std::size_t rank = Rank;
  using operand = cell_operand<Ghosts ? operand_kind::ghosted : operand_kind::array, T, Rank>;
  using to_tile = access<T, Rank, How, true>;

  [[nodiscard]] loop_use erased() const { return {{nullptr, How}, core, operand::kind}; }

  array_core* core;
};

template <class T, class Combine, bool Distributed>
struct total_access {
  static constexpr bool distributed = Distributed;
  static constexpr std::size_t rank = 0;

  data* target;
  total_operand<T, Combine> operand;
  reduction<T> rule;
};

template <class Part>
inline constexpr bool is_array_access = false;
template <class T, std::size_t Rank, mode How, bool Ghosts>
inline constexpr bool is_array_access<array_access<T, Rank, How, Ghosts>> = true;

template <class Part>
inline constexpr std::size_t rank_of_box = 0;
template <std::size_t Rank>
inline constexpr std::size_t rank_of_box<sidus::box<Rank>> = Rank;

// What the compiled code and the body get for each kind of access.

template <class T, std::size_t Rank, mode How, bool Ghosts>
auto loop_access(const array_access<T, Rank, How, Ghosts>& part) {
  return std::pair(part.erased(), typename array_access<T, Rank, How, Ghosts>::operand{});
}
template <class T, std::size_t Rank, mode How, bool Distributed>
auto loop_access(const access<T, Rank, How, Distributed>& part) {
  static_assert(How != mode::reduce, "sidus: a loop reduces with reduce(total, identity, combine)");
  static_assert(How == mode::read || !Distributed, "sidus: a loop over arrays cannot write a handle");
  static_assert(!packable<T> || Rank != 0, "sidus: a loop cannot use a packed value");
  return std::pair(loop_use{{part.target, How}}, cell_operand<operand_kind::handle, T, Rank>{});
}
template <class T, class Combine, bool Distributed>
auto loop_access(const total_access<T, Combine, Distributed>& part) {
  return std::pair(
      loop_use{{part.target, mode::reduce, door::inside(part.rule)}, nullptr, operand_kind::total},
      part.operand);
}

template <class Part>
concept is_loop_access = requires { Part::distributed; };

template <bool Keeps, class Part>
auto keep_if(const Part& part) {
  if constexpr (Keeps) {
    return std::tuple<const Part&>(part);
  } else {
    return std::tuple<>();
  }
}

/// Takes in a part that is neither an access nor the body.
template <class Part>
void note_loop_option(const Part& option, loop_request& wanted) {
  if constexpr (rank_of_box<Part> != 0) {
    wanted.has_box = true;
    std::copy_n(option.first.at, rank_of_box<Part>, wanted.space.first);
    std::copy_n(option.last.at, rank_of_box<Part>, wanted.space.last);
  } else if constexpr (task_part<Part>) {
    if constexpr (Part::role == part::priority) {
      wanted.priority = option.level;
    } else if constexpr (Part::role == part::workers) {
      option.narrow(wanted.workers);
    } else {
      static_assert(is_loop_access<Part>,
                    "sidus: a loop takes accesses, a box, priority(), on_worker(), in_group() and a body");
    }
  }
}

/// The rank of the box, or else of the arrays, or else of the first handle that is not a single value.
template <class... Parts>
constexpr std::size_t rank_of_loop() {
  const auto of = []<class Part>(const Part* /*type*/, bool only_arrays) -> std::size_t {
    if constexpr (is_loop_access<Part>) {
      return is_array_access<Part> || !only_arrays ? Part::rank : 0;
    } else {
      return 0;
    }
  };
  for (const std::size_t rank : {rank_of_box<Parts>..., of(static_cast<const Parts*>(nullptr), true)...,
                                 of(static_cast<const Parts*>(nullptr), false)...}) {
    if (rank != 0) return rank;
  }
  return 0;
}

inline namespace SIDUS_DETAIL_COMPILER {

template <std::size_t Rank, class Body, class... Operands>
std::shared_ptr<const loop_code> compile_loop(const Body& body, const Operands&... operands) {
  constexpr bool fits = std::is_invocable_v<const Body&, const point<Rank>&, typename Operands::argument...>;
  static_assert(fits,
                "sidus: a loop's body comes last, and takes a point and then, for each access in order, its "
                "cells or a reference to a total; read() gives const cells");
  if constexpr (fits) return std::make_shared<SIDUS_DETAIL_LOOP<Rank, Body, Operands...>>(body, operands...);
}

/// Calls `sink` with the request that `parts` describe.
template <bool Distributed, class Sink, class... Parts>
auto erase_loop(Sink sink, const label& name, const Parts&... parts) {
  constexpr std::size_t rank = rank_of_loop<Parts...>();
  static_assert(rank != 0 && rank <= max_rank,
                "sidus: a loop needs a box, an array or a handle to give its points");
  static_assert(Distributed == (... || is_array_access<Parts>),
                "sidus: a loop on a cluster needs an array, and one on a runtime cannot have any");
  static_assert((0 + ... + (rank_of_box<Parts> != 0 ? 1 : 0)) <= 1, "sidus: a loop has at most one box");
  const auto& body = std::get<sizeof...(Parts) - 1>(std::tie(parts...));
  return std::apply(
      [&]<class... Accesses>(const Accesses&... accesses) {
        static_assert(sizeof...(Accesses) != 0, "sidus: a loop needs an access");
        static_assert(
            (... && (Accesses::distributed == Distributed)),
            "sidus: a loop on a runtime takes local handles, and one on a cluster distributed ones");
        static_assert((... && (!is_array_access<Accesses> || Accesses::rank == rank)),
                      "sidus: a loop's arrays and its box have one rank");
        const loop_use uses[] = {detail::loop_access(accesses).first...};
        loop_request wanted{name, uses, compile_loop<rank>(body, detail::loop_access(accesses).second...)};
        wanted.space.rank = rank;
        (detail::note_loop_option(parts, wanted), ...);
        return sink(wanted);
      },
      std::tuple_cat(detail::keep_if<is_loop_access<Parts>>(parts)...));
}

}  // namespace SIDUS_DETAIL_COMPILER
}  // namespace sidus::detail
