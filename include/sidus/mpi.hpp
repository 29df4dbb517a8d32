#pragma once

// The MPI layer, in libsidus-mpi.

#include <sidus/mpi/balancer.hpp>
#include <sidus/mpi/cluster.hpp>
#include <sidus/mpi/distributed.hpp>
#include <sidus/sidus.hpp>
