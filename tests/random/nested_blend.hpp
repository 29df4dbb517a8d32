#pragma once

// The ways in which a CPU body hands its blend on to calls, loops and children. All give the same result.

#include <sidus/runtime.hpp>

#include "random/program.hpp"

namespace sidus::test {

/// For a CPU body, with the views that it got. Whichever task ends the work meets the step's fate.
void blend_nested(runtime& local, const step& task, view<word, 2> out, view<const word, 2> a,
                  view<const word, 2> b);

}  // namespace sidus::test
