#include "starpu/tasks/labels.hpp"

#include <fmt/core.h>

#include "base/call_site.hpp"
#include "starpu/core/codelet_calls.hpp"
#include "starpu/utilities/symbols.hpp"

namespace sidus::detail::capi {
namespace {

/// Values that are slow to make, by an address and a number. Entries never change or go, so a look-up takes
/// no lock and writes nothing.
template <class Value>
class memo_table {
 public:
  template <class Make>
  [[nodiscard]] const Value& find(const void* address, int number, Make make) {
    const std::uint64_t key = reinterpret_cast<std::uintptr_t>(address) + static_cast<unsigned>(number);
    std::atomic<const entry*>& first = buckets_[key * 0x9E3779B97F4A7C15U >> (64 - bucket_bits)];
    // Acquire: pairs with `add`, which has filled the entry in.
    for (const entry* each = first.load(std::memory_order_acquire); each != nullptr; each = each->next) {
      if (each->address == address && each->number == number) [[likely]]
        return each->value;
    }
    return add(first, address, number, make);
  }

 private:
  static constexpr unsigned bucket_bits = 10;
  /// A program that keeps making new keys gets empty values beyond this many.
  static constexpr int most_entries = 1 << 14;

  struct entry {
    const void* address;
    int number;
    Value value;
    const entry* next;
  };

  template <class Make>
  [[gnu::noinline]] const Value& add(std::atomic<const entry*>& first, const void* address, int number,
                                     Make make) {
    static constexpr Value empty{};
    if (count_.load() >= most_entries) return empty;
    ++count_;
    auto* const fresh = new entry{address, number, make(), first.load()};
    while (!first.compare_exchange_weak(fresh->next, fresh)) {
    }
    return fresh->value;
  }

  std::array<std::atomic<const entry*>, 1U << bucket_bits> buckets_{};
  std::atomic<int> count_{0};
};

struct kernel_name {
  std::string_view text = "task";
};

constinit memo_table<kernel_name> kernel_names;
constinit memo_table<std::source_location> task_sites;

/// It ends with a zero, and outlives the library that the text may be in.
std::string_view lasting_copy(std::string_view text) {
  auto* const copy = new char[text.size() + 1]();
  return {copy, text.copy(copy, text.size())};
}

kernel_name look_up_kernel(const void* kernel) {
  auto [name, is_ambiguous] = symbol_of(kernel);
  // The place in its page is the same wherever the program is loaded.
  if (name.empty() || is_ambiguous)
    name = fmt::format("{} {:03x}", name.empty() ? "kernel" : name,
                       reinterpret_cast<std::uintptr_t>(kernel) & 0xFFFU);
  return {lasting_copy(name)};
}

}  // namespace

std::string_view task_name(const char* given, const starpu_codelet* codelet) {
  if (given != nullptr) return given;
  if (codelet == nullptr) return "task";
  if (codelet->name != nullptr) return codelet->name;
  if (codelet->model != nullptr && codelet->model->symbol != nullptr) return codelet->model->symbol;
  starpu_cpu_func_t kernel = kernel_of(*codelet, processor::cpu, 0);
  if (kernel == nullptr) kernel = kernel_of(*codelet, processor::cuda, 0);
  if (kernel == nullptr) kernel = kernel_of(*codelet, processor::opencl, 0);
  const auto* const address = reinterpret_cast<const void*>(kernel);
  return kernel_names.find(address, 0, [address] { return look_up_kernel(address); }).text;
}

std::source_location task_site(const char* file, int line) {
  if (file == nullptr || line <= 0) return nowhere;
  return task_sites.find(file, line, [=] { return make_call_site(file, static_cast<unsigned>(line)); });
}

}  // namespace sidus::detail::capi
