#include "placement/products.hpp"

#include <fstream>
#include <string_view>

#include "driver/device_kinds.hpp"
#include "placement/records.hpp"

namespace sidus::detail {
namespace {

/// The first processor's. Arm has numbers in place of a name, and POWER calls it "cpu".
std::string cpu_model() {
  std::ifstream in("/proc/cpuinfo");
  std::string parts;
  for (std::string line; std::getline(in, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string_view key = std::string_view(line).substr(0, line.find_last_not_of(" \t:", colon) + 1);
    if (key == "model name" || key == "cpu") return line.substr(colon + 2);
    if (key == "CPU implementer" || key == "CPU part") parts += line.substr(colon + (parts.empty() ? 2 : 1));
  }
  return parts;
}

}  // namespace

std::string product_name(const device_info& about) {
  std::string product = about.product.empty() && about.kind == processor::cpu ? cpu_model() : about.product;
  if (product.empty()) product = about.name;
  return (std::string(about_kind(about.kind).module) + ':' + product).substr(0, longest_name);
}

}  // namespace sidus::detail
