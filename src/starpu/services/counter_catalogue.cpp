#include "starpu/services/counter_catalogue.hpp"

#include <array>
#include <span>
#include <string_view>

#include <fmt/core.h>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

enum class counted_quantity : std::uint8_t { submitted, peak_blocked, peak_ready, executed, time };

struct counter_entry {
  [[nodiscard]] starpu_perf_counter_type type() const {
    return quantity == counted_quantity::time ? starpu_perf_counter_type_double
                                              : starpu_perf_counter_type_int64;
  }

  starpu_perf_counter_scope scope;
  counted_quantity quantity;
  const char* name;
};

/// A counter's id is its index.
constexpr auto counter_table = std::to_array<counter_entry>({
    {starpu_perf_counter_scope_global, counted_quantity::submitted, "starpu.task.g_total_submitted"},
    {starpu_perf_counter_scope_global, counted_quantity::peak_blocked, "starpu.task.g_peak_submitted"},
    {starpu_perf_counter_scope_global, counted_quantity::peak_ready, "starpu.task.g_peak_ready"},
    {starpu_perf_counter_scope_per_worker, counted_quantity::executed, "starpu.task.w_total_executed"},
    {starpu_perf_counter_scope_per_worker, counted_quantity::time, "starpu.task.w_cumul_execution_time"},
    {starpu_perf_counter_scope_per_codelet, counted_quantity::submitted, "starpu.task.c_total_submitted"},
    {starpu_perf_counter_scope_per_codelet, counted_quantity::peak_blocked, "starpu.task.c_peak_submitted"},
    {starpu_perf_counter_scope_per_codelet, counted_quantity::peak_ready, "starpu.task.c_peak_ready"},
    {starpu_perf_counter_scope_per_codelet, counted_quantity::executed, "starpu.task.c_total_executed"},
    {starpu_perf_counter_scope_per_codelet, counted_quantity::time, "starpu.task.c_cumul_execution_time"},
});
/// By `counted_quantity`.
constexpr const char* counter_help[] = {"tasks submitted", "most tasks that waited for others at once",
                                        "most tasks that waited for a worker at once", "kernels run",
                                        "microseconds spent in kernels"};
// By the values of their enumerations.
constexpr const char* scope_names[] = {nullptr,      nullptr, "global",     nullptr,
                                       "per_worker", nullptr, "per_codelet"};
constexpr const char* counter_type_names[] = {nullptr, "int32", "int64", "float", "double"};

int index_of_name(std::span<const char* const> names, const char* wanted) {
  for (int index = 0; const char* each : names) {
    if (each != nullptr && wanted != nullptr && std::string_view(each) == wanted) return index;
    ++index;
  }
  return -1;
}

const char* name_at(std::span<const char* const> names, unsigned index) {
  return index < names.size() ? names[index] : nullptr;
}

const counter_entry* find_counter(int id) {
  return id >= 0 && std::cmp_less(id, counter_table.size()) ? &counter_table[static_cast<std::size_t>(id)]
                                                            : nullptr;
}

std::uint32_t bit_in_set(const starpu_perf_counter_set* set, int id,
                         const char* function = __builtin_FUNCTION()) {
  if (set == nullptr) refuse(function, "the set is NULL");
  if (find_counter(id) == nullptr || find_counter(id)->scope != set->scope)
    refuse(function, fmt::format("the scope {} has no counter {}", scope_names[set->scope], id));
  return 1U << id;
}

template <class Value>
Value sampled_value(const starpu_perf_counter_sample* sample, int id, starpu_perf_counter_type type,
                    const char* function = __builtin_FUNCTION()) {
  if (sample == nullptr) refuse(function, "the sample is NULL");
  if ((bit_in_set(&sample->readable, id, function) & sample->readable.enabled) == 0)
    refuse(function, fmt::format("{} is not enabled in the listener's set", find_counter(id)->name));
  const starpu_perf_counter_type actual = find_counter(id)->type();
  if (actual != type)
    refuse(function, fmt::format("{} has the type {}", find_counter(id)->name, counter_type_names[actual]));
  switch (find_counter(id)->quantity) {
    case counted_quantity::submitted: return static_cast<Value>(sample->values.submitted);
    case counted_quantity::peak_blocked: return static_cast<Value>(sample->values.blocked.peak);
    case counted_quantity::peak_ready: return static_cast<Value>(sample->values.ready.peak);
    case counted_quantity::executed: return static_cast<Value>(sample->values.executed);
    default: return static_cast<Value>(sample->values.microseconds);
  }
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_perf_counter_scope_name_to_id(const char* name) { return index_of_name(scope_names, name); }
const char* starpu_perf_counter_scope_id_to_name(starpu_perf_counter_scope scope) {
  return name_at(scope_names, scope);
}
int starpu_perf_counter_type_name_to_id(const char* name) { return index_of_name(counter_type_names, name); }
const char* starpu_perf_counter_type_id_to_name(starpu_perf_counter_type type) {
  return name_at(counter_type_names, type);
}

int starpu_perf_counter_nb(starpu_perf_counter_scope scope) {
  return static_cast<int>(std::ranges::count(counter_table, scope, &counter_entry::scope));
}

int starpu_perf_counter_nth_to_id(starpu_perf_counter_scope scope, int nth) {
  if (nth < 0 || nth >= starpu_perf_counter_nb(scope)) return -1;
  return static_cast<int>(std::ranges::find(counter_table, scope, &counter_entry::scope) -
                          counter_table.begin()) +
         nth;
}

int starpu_perf_counter_name_to_id(starpu_perf_counter_scope scope, const char* name) {
  for (int id = 0; const counter_entry& each : counter_table) {
    if (each.scope == scope && name != nullptr && std::string_view(each.name) == name) return id;
    ++id;
  }
  return -1;
}

const char* starpu_perf_counter_id_to_name(int id) {
  return find_counter(id) != nullptr ? find_counter(id)->name : nullptr;
}

int starpu_perf_counter_get_type_id(int id) {
  return find_counter(id) != nullptr ? static_cast<int>(find_counter(id)->type()) : -1;
}

const char* starpu_perf_counter_get_help_string(int id) {
  return find_counter(id) != nullptr ? counter_help[static_cast<std::size_t>(find_counter(id)->quantity)]
                                     : nullptr;
}

void starpu_perf_counter_list_avail(starpu_perf_counter_scope scope) {
  for (int id = 0; const counter_entry& each : counter_table) {
    if (each.scope == scope) {
      std::printf("%d: %s [%s, %s]: %s\n", id, each.name, scope_names[each.scope],
                  counter_type_names[each.type()], counter_help[static_cast<std::size_t>(each.quantity)]);
    }
    ++id;
  }
}

void starpu_perf_counter_list_all_avail() {
  for (const starpu_perf_counter_scope scope :
       {starpu_perf_counter_scope_global, starpu_perf_counter_scope_per_worker,
        starpu_perf_counter_scope_per_codelet})
    starpu_perf_counter_list_avail(scope);
}

starpu_perf_counter_set* starpu_perf_counter_set_alloc(starpu_perf_counter_scope scope) {
  if (name_at(scope_names, scope) == nullptr)
    refuse(__func__, fmt::format("there is no scope {}", static_cast<int>(scope)));
  return new starpu_perf_counter_set{scope};
}

void starpu_perf_counter_set_free(starpu_perf_counter_set* set) { delete set; }

void starpu_perf_counter_set_enable_id(starpu_perf_counter_set* set, int id) {
  const std::uint32_t bit = bit_in_set(set, id);
  std::atomic_ref(set->enabled) |= bit;
}

void starpu_perf_counter_set_disable_id(starpu_perf_counter_set* set, int id) {
  const std::uint32_t bit = bit_in_set(set, id);
  std::atomic_ref(set->enabled) &= ~bit;
}

int32_t starpu_perf_counter_sample_get_int32_value(starpu_perf_counter_sample* sample, int id) {
  return sampled_value<int32_t>(sample, id, starpu_perf_counter_type_int32);
}

int64_t starpu_perf_counter_sample_get_int64_value(starpu_perf_counter_sample* sample, int id) {
  return sampled_value<int64_t>(sample, id, starpu_perf_counter_type_int64);
}

float starpu_perf_counter_sample_get_float_value(starpu_perf_counter_sample* sample, int id) {
  return sampled_value<float>(sample, id, starpu_perf_counter_type_float);
}

double starpu_perf_counter_sample_get_double_value(starpu_perf_counter_sample* sample, int id) {
  return sampled_value<double>(sample, id, starpu_perf_counter_type_double);
}
