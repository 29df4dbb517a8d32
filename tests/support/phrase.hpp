#pragma once

// A value whose size changes, and whose packing can be made to fail.

#include <algorithm>
#include <stdexcept>
#include <string>

#include <sidus/packing.hpp>

namespace sidus::test {

struct phrase {
  std::string text;
};

}  // namespace sidus::test

template <>
struct sidus::packing<sidus::test::phrase> {
  static std::size_t size(const test::phrase& object) { return object.text.size(); }
  static void pack(const test::phrase& object, std::span<std::byte> bytes) {
    if (object.text == "unpackable") throw std::runtime_error("it will not pack");
    std::ranges::copy(std::as_bytes(std::span(object.text)), bytes.begin());
  }
  static void unpack(std::span<const std::byte> bytes, test::phrase& object) {
    object.text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (object.text == "unreadable") throw std::runtime_error("it will not unpack");
  }
};
