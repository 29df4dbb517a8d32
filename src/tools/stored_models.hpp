#pragma once

// `sidus models`. Each function throws `error` for a task of which nothing is stored.

#include <optional>
#include <string>

namespace sidus::detail {

void list_models(bool as_json);
void show_model(const std::string& task, bool as_json);
/// Draws in the terminal, or writes SVG if there is a file.
void plot_model(const std::string& task, const std::string& file, bool as_json);
/// With neither a task nor `links`, forgets everything.
void reset_models(const std::optional<std::string>& task, bool links, bool as_json);
/// Prints nothing, and does nothing if the task has no model or the store cannot be changed.
void forget_model(const std::string& task);

}  // namespace sidus::detail
