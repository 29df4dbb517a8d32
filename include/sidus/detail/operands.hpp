#pragma once

// What a mode can be applied to, and the part of a task that results.
//
// An access lists its `use`s, `width` of them or else `count()`, and leaves a `binder` in the task's closure,
// which later turns as many bindings into the one thing that the body gets.

#include <array>
#include <cstddef>
#include <functional>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <sidus/detail/submission.hpp>
#include <sidus/handle.hpp>
#include <sidus/packing.hpp>
#include <sidus/view_list.hpp>

namespace sidus::detail {

template <class Data>
concept single = requires(const Data& data) { sidus_operand(data); };

template <single Data>
auto operand_of(const Data& data) {
  return sidus_operand(data);
}
template <single Data>
auto operand_of(const Data* data) {
  return data != nullptr ? sidus_operand(*data) : decltype(sidus_operand(*data)){nullptr};
}
template <single Data>
auto operand_of(std::reference_wrapper<Data> data) {
  return sidus_operand(data.get());
}

template <class Data>
concept listed = requires(const Data& data) { detail::operand_of(*std::begin(data)); };

template <class Data>
concept composed = requires { typename Data::sidus_layout; };

template <class Data>
concept several = listed<Data> || composed<Data>;

template <class Data>
concept accessible = single<Data> || several<Data>;

/// What a body for `Processor` sees of one handle.
template <class Processor, class T, std::size_t Rank, mode How>
struct seen_by {
  using type = typename Processor::template view_type<T, Rank>;
};
template <class Processor, packable T, mode How>
  requires(Processor::role != part::cpu_body)
struct seen_by<Processor, T, 0, How> {
  static_assert(How != mode::write,
                "sidus: a device body cannot choose the size of a packed value; use read_write()");
  using type = typename Processor::template view_type<
      std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>, 1>;
};

template <class T, std::size_t Rank, mode How>
struct single_binder {
  [[nodiscard]] static constexpr std::size_t count() { return 1; }
  template <class Processor>
  [[nodiscard]] static auto bind(const binding* const* bindings) {
    return typename seen_by<Processor, T, Rank, How>::type(**bindings);
  }
};

/// A handle and what a task does to it. `T` is the element type that the body sees.
template <class T, std::size_t Rank, mode How, bool Distributed>
struct access {
  static_assert(How == mode::read || !std::is_const_v<T>, "sidus: a handle of const elements is read-only");
  static constexpr part role = part::access;
  static constexpr bool distributed = Distributed;
  static constexpr mode how = How;
  static constexpr std::size_t rank = Rank;
  static constexpr std::size_t width = 1;
  static constexpr bool writes_all = How != mode::read;
  using element = T;
  using binder = single_binder<T, Rank, How>;

  [[nodiscard]] static constexpr std::size_t count() { return 1; }
  void list(use*& next) const { *next++ = {target, How, details}; }

  data* target;
  const void* details = nullptr;
};

template <mode How, class Operand>
using access_to =
    access<std::conditional_t<How == mode::read, const typename Operand::element, typename Operand::element>,
           Operand::rank, How, Operand::distributed>;

/// Any number of handles of one type. `Single` is the access to one of them.
template <class Single>
struct list_access {
  static constexpr part role = part::access;
  static constexpr bool distributed = Single::distributed;
  static constexpr std::size_t width = std::dynamic_extent;
  static constexpr bool writes_all = Single::writes_all;

  struct binder {
    explicit binder(const list_access& from) : length(from.count()) {}
    [[nodiscard]] std::size_t count() const { return length; }
    template <class Processor>
    [[nodiscard]] auto bind(const binding* const* bindings) const {
      return door::make<view_list<decltype(Single::binder::template bind<Processor>(bindings))>>(bindings,
                                                                                                 length);
    }
    std::size_t length;
  };

  [[nodiscard]] std::size_t count() const { return uses.size(); }
  void list(use*& next) const {
    for (const use& each : uses) *next++ = each;
  }

  std::vector<use> uses;
};

template <class Layout, class... Singles>
struct compound_access {
  static constexpr part role = part::access;
  static constexpr bool distributed = (Singles::distributed && ...);
  static constexpr std::size_t width = sizeof...(Singles);
  static constexpr bool writes_all = (Singles::writes_all && ...);
  static_assert(distributed || !(Singles::distributed || ...),
                "sidus: the parts of a compound are all local or all distributed");

  struct binder {
    binder() = default;
    explicit binder(const compound_access& from) : layout(from.layout) {}
    [[nodiscard]] static constexpr std::size_t count() { return width; }
    template <class Processor>
    [[nodiscard]] auto bind(const binding* const* bindings) const {
      return bind_parts<Processor>(bindings, std::index_sequence_for<Singles...>{});
    }
    template <class Processor, std::size_t... Index>
    [[nodiscard]] auto bind_parts(const binding* const* bindings,
                                  std::index_sequence<Index...> /*indices*/) const {
      return layout(Singles::binder::template bind<Processor>(bindings + Index)...);
    }
    Layout layout;
  };

  [[nodiscard]] static constexpr std::size_t count() { return width; }
  void list(use*& next) const {
    for (const use& each : uses) *next++ = each;
  }

  Layout layout;
  std::array<use, width> uses;
};

/// A task's own memory.
template <class T, std::size_t Rank>
struct scratch_access {
  static constexpr part role = part::access;
  static constexpr std::size_t width = 1;
  using binder = single_binder<T, Rank, mode::scratch>;

  [[nodiscard]] static constexpr std::size_t count() { return 1; }
  void list(use*& next) const { *next++ = {nullptr, mode::scratch, &shape}; }

  scratch_shape shape;
};

/// The const parts of a compound are read, whatever is done to the rest.
template <mode How, class Part>
using access_to_part =
    access_to<std::is_const_v<typename decltype(sidus_operand(std::declval<const Part&>()))::element>
                  ? mode::read
                  : How,
              decltype(sidus_operand(std::declval<const Part&>()))>;

template <mode How, accessible Data>
auto make_access(const Data& data, const void* details = nullptr) {
  if constexpr (single<Data>) {
    return access_to<How, decltype(sidus_operand(data))>{sidus_operand(data).target, details};
  } else if constexpr (composed<Data>) {
    return std::apply(
        [&]<class... Parts>(const Parts&... parts) {
          return compound_access<typename Data::sidus_layout, access_to_part<How, Parts>...>{
              data.layout(), {use{sidus_operand(parts).target, access_to_part<How, Parts>::how}...}};
        },
        door::parts(data));
  } else {
    list_access<access_to<How, decltype(detail::operand_of(*std::begin(data)))>> made;
    for (const auto& each : data) made.uses.push_back({detail::operand_of(each).target, How, details});
    return made;
  }
}

/// The uses of all the handles in `data`, for the calls that have no body.
template <mode How, bool Distributed, accessible Data>
auto uses_of(const Data& data) {
  auto made = detail::make_access<How>(data);
  static_assert(decltype(made)::distributed == Distributed,
                "sidus: this call was given a distributed handle in place of a local one, or the reverse");
  static_assert(How == mode::read || decltype(made)::writes_all,
                "sidus: a handle of const elements is read-only");
  if constexpr (single<Data>) {
    return std::array<use, 1>{use{made.target, How}};
  } else {
    return std::move(made.uses);
  }
}

template <class T>
constexpr std::size_t element_bytes() {
  static_assert(std::is_trivially_copyable_v<T>,
                "sidus: elements travel as bytes, so must be trivially copyable; a single value may have a "
                "sidus::packing instead");
  static_assert(alignof(T) <= 64, "sidus: elements may be aligned to at most 64 bytes");
  return sizeof(T);
}

}  // namespace sidus::detail
