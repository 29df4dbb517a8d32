#pragma once

// The core API. Device bodies need <sidus/cuda.hpp> or <sidus/opencl.hpp>, sparse matrices
// <sidus/sparse.hpp>, and clusters <sidus/mpi.hpp>.

#include <sidus/access.hpp>
#include <sidus/compound.hpp>
#include <sidus/error.hpp>
#include <sidus/event.hpp>
#include <sidus/future.hpp>
#include <sidus/handle.hpp>
#include <sidus/label.hpp>
#include <sidus/loops.hpp>
#include <sidus/memory.hpp>
#include <sidus/own_data.hpp>
#include <sidus/packing.hpp>
#include <sidus/partition.hpp>
#include <sidus/recording.hpp>
#include <sidus/reduction.hpp>
#include <sidus/runtime.hpp>
#include <sidus/settings.hpp>
#include <sidus/task.hpp>
#include <sidus/version.hpp>
#include <sidus/view.hpp>
#include <sidus/view_list.hpp>
#include <sidus/workers.hpp>
