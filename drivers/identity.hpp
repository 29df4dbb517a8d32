#pragma once

// The spellings of `device_info::identities`, which must agree between drivers.

#include <fmt/core.h>

#include <cstddef>
#include <span>
#include <string>

namespace sidus::detail {

inline std::string uuid_identity(std::span<const std::byte> uuid) {
  std::string text = "uuid ";
  for (const std::byte part : uuid) text += fmt::format("{:02x}", static_cast<unsigned>(part));
  return text;
}

inline std::string pci_identity(unsigned domain, unsigned bus, unsigned device) {
  return fmt::format("pci {:04x}:{:02x}:{:02x}", domain, bus, device);
}

}  // namespace sidus::detail
