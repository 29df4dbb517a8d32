#pragma once

// The core API. Device bodies need <sidus/cuda.hpp> or <sidus/opencl.hpp>, and clusters <sidus/mpi.hpp>.

#include <sidus/access.hpp>
#include <sidus/error.hpp>
#include <sidus/handle.hpp>
#include <sidus/label.hpp>
#include <sidus/runtime.hpp>
#include <sidus/settings.hpp>
#include <sidus/task.hpp>
#include <sidus/view.hpp>
