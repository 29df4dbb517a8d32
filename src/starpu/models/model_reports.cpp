// Looking up, listing and printing what has been measured.

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/core.h>

#include "base/settings.hpp"
#include "placement/products.hpp"
#include "starpu/core/configuration.hpp"
#include "starpu/models/history.hpp"
#include "starpu/models/perfmodel.hpp"

namespace sidus::detail::capi {
namespace {

/// The measurements of one implementation on one product.
struct model_section {
  starpu_perfmodel_device device;
  std::string product;
  unsigned implementation;
  std::vector<measurement> entries{};

  [[nodiscard]] std::string kind() const { return starpu_perfmodel_get_archtype_name(device.type); }
};

/// A symbol cannot start a line of its own, or steer a terminal.
std::string on_one_line(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text;
}

std::string as_xml_text(const std::string& text) {
  std::string escaped;
  for (const char letter : on_one_line(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

void write_text(FILE* output, const std::string& text) { std::fputs(text.c_str(), output); }

/// The first of this run's devices that is that product, or else number 0 of its kind.
starpu_perfmodel_device device_of_product(const std::string& product) {
  for (int id = 0; running != nullptr && std::cmp_less(id, running->workers.size()); ++id) {
    if (product_in(static_cast<memory_id>(worker_at(id).node)) == product)
      return starpu_worker_get_perf_archtype(id, 0)->devices[0];
  }
  if (product.starts_with("cuda:")) return {STARPU_CUDA_WORKER, 0, 1};
  return {product.starts_with("opencl:") ? STARPU_OPENCL_WORKER : STARPU_CPU_WORKER, 0, 1};
}

std::vector<model_section> sections_of(const starpu_perfmodel* model,
                                       const char* function = __builtin_FUNCTION()) {
  if (model == nullptr) refuse(function, "the model is NULL");
  std::vector<model_section> sections;
  if (model->symbol == nullptr) return sections;
  for (const measurement& each : guarded([&] { return known_measurements(model->symbol); }, function)) {
    if (sections.empty() || sections.back().product != each.product ||
        sections.back().implementation != each.implementation)
      sections.push_back({device_of_product(each.product), each.product, each.implementation});
    sections.back().entries.push_back(each);
  }
  return sections;
}

/// A store may be shared by several machines. Without a worker of the architecture, this machine's CPUs
/// count, and any device of the kind.
std::vector<model_section> sections_for(const starpu_perfmodel* model, const starpu_perfmodel_arch* arch,
                                        const char* function = __builtin_FUNCTION()) {
  if (arch == nullptr || arch->ndevices < 1) refuse(function, "the architecture has no device");
  const starpu_worker_archtype type = arch->devices[0].type;
  const int worker = running != nullptr ? worker_of(arch, function) : -1;
  std::string product;
  if (worker >= 0) product = product_in(static_cast<memory_id>(worker_at(worker).node));
  if (worker < 0 && type == STARPU_CPU_WORKER)
    product = product_name({.kind = processor::cpu, .name = "CPU"});
  std::vector<model_section> sections = sections_of(model, function);
  std::erase_if(sections, [&](const model_section& each) {
    return product.empty() ? each.device.type != type : each.product != product;
  });
  return sections;
}

void print_section(const model_section& section, const char* parameter, const std::uint32_t* footprint,
                   FILE* output) {
  const std::string_view wanted = parameter != nullptr ? parameter : "";
  if (parameter != nullptr && wanted != "mean" && wanted != "stddev")
    return remark(fmt::format("a model has no parameter \"{}\"; they are mean and stddev", wanted));
  if (parameter == nullptr) write_text(output, "# hash\t\tsize\t\tflops\t\tmean (us)\tstddev (us)\t\tn\n");
  for (const measurement& each : section.entries) {
    if (footprint != nullptr && each.footprint != *footprint) continue;
    if (parameter != nullptr) {
      write_text(output, fmt::format("{:<15e}\n", wanted == "mean" ? each.mean : each.deviation));
    } else {
      write_text(output,
                 fmt::format("{:08x}\t{:<15}\t{:<15e}\t{:<15e}\t{:<15e}\t{}\n", each.footprint.value_or(0),
                             each.bytes, each.flops, each.mean, each.deviation, each.runs));
    }
  }
}

/// The device that a name such as "cpu", "cpu:2" or "cuda_1" stands for. Its number is -1 if any will do.
std::optional<starpu_perfmodel_device> parse_arch_name(std::string_view name) {
  const std::size_t split = std::min(name.find_first_of(":_"), name.size());
  const std::optional<int> number = split != name.size() ? parse_integer(name.substr(split + 1)) : -1;
  for (const starpu_worker_archtype type : {STARPU_CPU_WORKER, STARPU_CUDA_WORKER, STARPU_OPENCL_WORKER}) {
    if (number && name.substr(0, split) == starpu_perfmodel_get_archtype_name(type))
      return starpu_perfmodel_device{type, type == STARPU_CPU_WORKER ? -1 : *number, 1};
  }
  return std::nullopt;
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

double starpu_perfmodel_history_based_expected_perf(starpu_perfmodel* model, starpu_perfmodel_arch* arch,
                                                    uint32_t footprint) {
  for (const model_section& section : sections_for(model, arch)) {
    const auto found = std::ranges::find(section.entries, std::optional(footprint), &measurement::footprint);
    if (found != section.entries.end()) return found->mean;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

int starpu_perfmodel_list(FILE* output) {
  std::set<std::string> symbols;
  for (const measurement& each : guarded([] { return known_measurements(nullptr); }))
    symbols.insert(each.symbol);
  for (const std::string& each : symbols) write_text(output, fmt::format("model: <{}>\n", on_one_line(each)));
  return 0;
}

void starpu_perfmodel_directory(FILE* output) {
  write_text(output, fmt::format("directory: <{}>\n", guarded([] { return store_directory(); })));
}

int starpu_perfmodel_list_combs(FILE* output, starpu_perfmodel* model) {
  std::vector<model_section> sections = sections_of(model);
  write_text(output, fmt::format("Model <{}>\n", on_one_line(model->symbol != nullptr ? model->symbol : "")));
  for (std::string last; model_section & each : sections) {
    if (std::exchange(last, each.product) == each.product) continue;
    write_text(output,
               fmt::format("\tComb {}: 1 device\n\t\tDevice 0: type: {} - devid: {} - ncores: 1\n",
                           starpu_perfmodel_arch_comb_add(1, &each.device), each.kind(), each.device.devid));
  }
  return 0;
}

void starpu_perfmodel_print(starpu_perfmodel* model, starpu_perfmodel_arch* arch, unsigned implementation,
                            const char* parameter, const uint32_t* footprint, FILE* output) {
  for (const model_section& each : sections_for(model, arch)) {
    if (each.implementation == implementation) print_section(each, parameter, footprint, output);
  }
}

int starpu_perfmodel_print_all(starpu_perfmodel* model, const char* arch, const char* parameter,
                               const uint32_t* footprint, FILE* output) {
  std::optional<starpu_perfmodel_device> device = arch != nullptr ? parse_arch_name(arch) : std::nullopt;
  if (arch != nullptr && !device) {
    remark(fmt::format("{}: \"{}\" is not cpu, cuda or opencl", __func__, arch));
    return -1;
  }
  const starpu_perfmodel_arch numbered{1, device && device->devid >= 0 ? &*device : nullptr};
  for (const model_section& each :
       numbered.devices != nullptr ? sections_for(model, &numbered) : sections_of(model)) {
    if (device && each.device.type != device->type) continue;
    write_text(output, fmt::format("# performance model for {}{}_impl{} ({})\n", each.kind(),
                                   each.device.devid, each.implementation, on_one_line(each.product)));
    print_section(each, parameter, footprint, output);
  }
  return 0;
}

int starpu_perfmodel_print_estimations(starpu_perfmodel* model, uint32_t footprint, FILE* output) {
  for (int id = 0; running != nullptr && std::cmp_less(id, running->workers.size()); ++id) {
    const double time = starpu_perfmodel_history_based_expected_perf(
        model, starpu_worker_get_perf_archtype(id, 0), footprint);
    write_text(output, fmt::format("{}{:e}", id != 0 ? " " : "", time));
  }
  return 0;
}

void starpu_perfmodel_dump_xml(FILE* output, starpu_perfmodel* model) {
  const std::vector<model_section> sections = sections_of(model);
  std::string text = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- Times are in microseconds. -->\n";
  text +=
      fmt::format("<perfmodel symbol=\"{}\">\n", as_xml_text(model->symbol != nullptr ? model->symbol : ""));
  for (std::size_t at = 0; at != sections.size(); ++at) {
    const model_section& section = sections[at];
    if (at == 0 || sections[at - 1].product != section.product) {
      const starpu_worker_archtype type = section.device.type;
      text +=
          fmt::format("  <combination>\n    <device type=\"{}\" id=\"{}\" ncores=\"1\" product=\"{}\"/>\n",
                      type == STARPU_CPU_WORKER    ? "CPU"
                      : type == STARPU_CUDA_WORKER ? "CUDA"
                                                   : "OpenCL",
                      section.device.devid, as_xml_text(section.product));
    }
    text += fmt::format("    <implementation id=\"{}\">\n", section.implementation);
    for (const measurement& each : section.entries) {
      const auto runs = static_cast<double>(each.runs);
      text += fmt::format(
          "      <entry footprint=\"{:08x}\" size=\"{}\" flops=\"{:e}\" mean=\"{:e}\" deviation=\"{:e}\" "
          "sum=\"{:e}\" sum2=\"{:e}\" nsample=\"{}\"/>\n",
          each.footprint.value_or(0), each.bytes, each.flops, each.mean, each.deviation, runs * each.mean,
          runs * (each.mean * each.mean + each.deviation * each.deviation), each.runs);
    }
    text += "    </implementation>\n";
    if (at + 1 == sections.size() || sections[at + 1].product != section.product)
      text += "  </combination>\n";
  }
  write_text(output, text + "</perfmodel>\n");
}
