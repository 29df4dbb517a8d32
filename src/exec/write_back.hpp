#pragma once

// What a wait does after its tasks have ended: it puts values in the memory that their handles borrow.
//
// Each value comes as it would for any reader on the host, through a node of the graph. So devices keep their
// copies, and other threads may go on submitting.

#include <source_location>

#include "graph/failure.hpp"

namespace sidus::detail {

class data;
class engine;

/// Both block until the memory is up to date. They return the reason, which is in the failure log too, if a
/// value that has not failed cannot get there.
[[nodiscard]] failure_ptr write_back_all(engine& runtime, std::source_location where);
[[nodiscard]] failure_ptr write_back_one(engine& runtime, data& target, std::source_location where);

}  // namespace sidus::detail
