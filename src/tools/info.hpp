#pragma once

namespace sidus::detail {

/// `sidus info`. Under a launcher, rank 0 prints for all. Throws `error`, after printing, if a rank's runtime
/// does not start.
void print_info(bool as_json);

}  // namespace sidus::detail
