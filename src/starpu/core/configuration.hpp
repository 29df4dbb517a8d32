#pragma once

// From a `starpu_conf` and the STARPU_ variables to a running engine.

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// Lets the environment override the fields that it may.
void apply_environment(starpu_conf& conf);

/// Sets the session's policy name and its streams.
void choose_policy_and_streams(session& fresh);

/// Throws what the engine does.
[[nodiscard]] std::shared_ptr<engine> start_engine(session& fresh);

/// Where StarPU's variables put the models; nothing if that is left to Sidus's own settings.
[[nodiscard]] std::optional<std::string> starpu_model_directory();

/// A warning, unless STARPU_SILENT is set.
void remark(std::string_view text);

}  // namespace sidus::detail::capi
