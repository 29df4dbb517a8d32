#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include <sidus/error.hpp>

namespace sidus {

/// Specialise this to make a type of any size the value of a `handle<T, 0>`:
///
///     static std::size_t size(const T& object);
///     static void pack(const T& object, std::span<std::byte> bytes);     // as many bytes as size() said
///     static void unpack(std::span<const std::byte> bytes, T& object);
///
/// CPU bodies get the object, and may change its size. Device bodies get a vector of its packed bytes, which
/// they may read or update in place. Any thread may call these functions, and they may not call Sidus.
template <class T>
struct packing {};

template <class Element>
  requires(std::is_trivially_copyable_v<Element> && !std::is_same_v<Element, bool>)
struct packing<std::vector<Element>> {
  static std::size_t size(const std::vector<Element>& object) { return object.size() * sizeof(Element); }
  static void pack(const std::vector<Element>& object, std::span<std::byte> bytes) {
    if (!bytes.empty()) std::memcpy(bytes.data(), object.data(), bytes.size());
  }
  static void unpack(std::span<const std::byte> bytes, std::vector<Element>& object) {
    if (bytes.size() % sizeof(Element) != 0) throw error("the bytes are not a whole number of elements");
    object.resize(bytes.size() / sizeof(Element));
    if (!bytes.empty()) std::memcpy(object.data(), bytes.data(), bytes.size());
  }
};

namespace detail {

template <class T>
concept packable = requires(const T& object) { packing<std::remove_const_t<T>>::size(object); };

struct object_type {
  std::size_t (*size)(const void* object);
  void (*pack)(const void* object, std::span<std::byte> bytes);
  void (*unpack)(std::span<const std::byte> bytes, void* object);
  /// Null for a type that has no default constructor.
  void* (*create)();
  void (*destroy)(void* object);
};

template <class T>
struct erased_object {
  static std::size_t size(const void* object) { return packing<T>::size(*static_cast<const T*>(object)); }
  static void pack(const void* object, std::span<std::byte> bytes) {
    packing<T>::pack(*static_cast<const T*>(object), bytes);
  }
  static void unpack(std::span<const std::byte> bytes, void* object) {
    packing<T>::unpack(bytes, *static_cast<T*>(object));
  }
  static void* create() { return new T(); }
  static void destroy(void* object) { delete static_cast<T*>(object); }

  static constexpr object_type describe() {
    object_type type{&size, &pack, &unpack, nullptr, &destroy};
    if constexpr (std::is_default_constructible_v<T>) type.create = &create;
    return type;
  }
};

template <class T>
inline constexpr object_type object_type_of = erased_object<T>::describe();

}  // namespace detail
}  // namespace sidus
