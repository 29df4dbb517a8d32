#pragma once

namespace sidus::detail {

class engine;

namespace capi {

/// Under a launcher that does not say how many ranks share this host, finds them and takes this rank's share.
/// A C program's ranks cannot wait for each other to ask, so they are the processes of the same executable
/// that the same process has started, directly or through a wrapper. MPI has been started, so they exist.
void share_host_with_neighbours(engine& runtime);

}  // namespace capi
}  // namespace sidus::detail
