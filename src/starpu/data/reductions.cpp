// Reductions whose functions are codelets.

#include <array>

#include "starpu/core/codelet_calls.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/layouts/multiformat.hpp"

namespace sidus::detail::capi {
namespace {

/// Its descriptor on the calling worker's node.
void* in_local_format(data& target, const binding& at, stream* line) {
  const unsigned node = starpu_worker_get_local_memory_node();
  handle_state& state = state_of(target);
  void* const descriptor = state.bind(node, at);
  if (line != nullptr && state.ops->is_multiformat != 0) convert_for_device(state, node, *line);
  return descriptor;
}

/// On a device, the caller has waited for the data if the codelet's flags ask for that.
void call_own(const starpu_codelet& codelet, stream* line, void** buffers, void* argument) {
  if (line == nullptr) return call_codelet(codelet, nullptr, buffers, argument);
  const processor kind = current_worker->kind;
  call_on_device(codelet, kind, first_kernel(codelet, kind), *line, buffers, argument);
}

struct codelet_rule final : reduction_rule {
  codelet_rule() : reduction_rule(fold_order::any) {
    starts_in_tasks = follows_earlier_users = true;
    starts_on = folds_on = 0;
  }

  void start(stream* line, data& copy, const binding& at) const override {
    const on_stream as_worker(line);
    const unsigned node = starpu_worker_get_local_memory_node();
    std::array<void*, STARPU_NMAXBUFS> buffers{state_of(copy).bind(node, at)};
    call_own(*init_codelet, line, buffers.data(), init_argument);
    if (line != nullptr) state_of(copy).written_on(node);
  }

  void fold(stream* line, data& into, data& from, const binding* const* at) const override {
    const on_stream as_worker(line);
    std::array<void*, STARPU_NMAXBUFS> buffers{in_local_format(into, *at[0], line),
                                               in_local_format(from, *at[1], line)};
    call_own(*fold_codelet, line, buffers.data(), fold_argument);
    if (line != nullptr) state_of(into).written_on(starpu_worker_get_local_memory_node());
  }

  bool assign(stream* line, data& into, data& from, const binding* const* at) const override {
    const on_stream as_worker(line);
    in_local_format(into, *at[0], line);
    in_local_format(from, *at[1], line);
    if (!copy_contents(state_of(into), state_of(from), line)) return false;
    if (line != nullptr) state_of(into).written_on(starpu_worker_get_local_memory_node());
    return true;
  }

  void choose_streams(node& folding) const override { set_streams(folding, streams); }

  [[nodiscard]] kernel_traits traits(processor kind) const override {
    const kernel_traits starting = traits_of_codelet(*init_codelet, kind);
    const kernel_traits folding = traits_of_codelet(*fold_codelet, kind);
    return {.needs_ready_data = starting.needs_ready_data || folding.needs_ready_data,
            .accepts_fence = starting.accepts_fence && folding.accepts_fence,
            .blocks = starting.blocks || folding.blocks};
  }

  node::device_notes streams;
  starpu_codelet* fold_codelet = nullptr;
  void* fold_argument = nullptr;
  starpu_codelet* init_codelet = nullptr;
  void* init_argument = nullptr;
};

/// Fills in the modes that a codelet left out, and refuses any others.
void require_modes(starpu_codelet& codelet, std::initializer_list<int> wanted, const char* problem) {
  for (auto* how = codelet.dyn_modes != nullptr ? codelet.dyn_modes : codelet.modes;
       const int each : wanted) {
    if (*how == 0) *how = static_cast<starpu_data_access_mode>(each);
    if ((*how++ & STARPU_RW) != (each & STARPU_RW)) refuse("starpu_data_set_reduction_methods", problem);
  }
  if (codelet.nbuffers == 0) codelet.nbuffers = static_cast<int>(wanted.size());
}

void adopt_rule(handle_state& state, const std::shared_ptr<const codelet_rule>& rule) {
  state.reduction = rule->fold_codelet != nullptr && rule->init_codelet != nullptr ? rule : nullptr;
  state.fold_codelet = rule->fold_codelet;
  state.fold_argument = rule->fold_argument;
  state.init_codelet = rule->init_codelet;
  state.init_argument = rule->init_argument;
  state.note_change();
  for (plan& each : state.plans) {
    if (each.view->state == partition_state::standing::writing) state.written_plan = &each;
    for (starpu_data_handle_t child : each.children) adopt_rule(*child, rule);
  }
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_data_set_reduction_methods_with_args(starpu_data_handle_t handle, starpu_codelet* redux_cl,
                                                 void* redux_cl_arg, starpu_codelet* init_cl,
                                                 void* init_cl_arg) {
  handle_state& state = checked(handle);
  auto rule = std::make_shared<codelet_rule>();
  constexpr std::uint8_t any_kind = 7;
  if (redux_cl != nullptr) {
    require_modes(
        *redux_cl, {STARPU_RW | STARPU_COMMUTE, STARPU_R},
        "the reduction codelet comes first, and its modes are STARPU_RW | STARPU_COMMUTE and STARPU_R");
    rule->folds_on = kinds_of(*redux_cl, -1, any_kind);
  }
  if (init_cl != nullptr) {
    require_modes(*init_cl, {STARPU_W}, "the init codelet comes second, and its mode is STARPU_W");
    rule->starts_on = kinds_of(*init_cl, -1, any_kind);
  }
  rule->fold_codelet = redux_cl;
  rule->fold_argument = redux_cl_arg;
  rule->init_codelet = init_cl;
  rule->init_argument = init_cl_arg;
  if (running != nullptr) rule->streams = running->all_streams();
  adopt_rule(state, rule);
  // Writes may have gone unseen while it had no init codelet.
  ++root_of(state).family_writes;
}

void starpu_data_set_reduction_methods(starpu_data_handle_t handle, starpu_codelet* redux_cl,
                                       starpu_codelet* init_cl) {
  starpu_data_set_reduction_methods_with_args(handle, redux_cl, nullptr, init_cl, nullptr);
}
