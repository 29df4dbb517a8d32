#pragma once

// How the `sidus` command reaches its other ranks without linking MPI: it looks this up in libsidus-mpi.

#include <string>
#include <vector>

/// Starts and finalises MPI. Rank 0 gets every rank's text, and the others none. Returns the job's size.
extern "C" int sidus_gather_texts(const std::string& mine, std::vector<std::string>& all);
