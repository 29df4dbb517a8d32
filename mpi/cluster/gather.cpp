// The `sidus` command looks this function up by name, to reach its other ranks without linking MPI.

#include <string>
#include <vector>

#include <sidus/mpi/cluster.hpp>

/// Starts and finalises MPI. Rank 0 gets every rank's text, and the others none. Returns the job's size.
extern "C" SIDUS_INTERNAL int sidus_gather_texts(const std::string& mine, std::vector<std::string>& all) {
  int rank = 0;
  int size = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank != 0) {
    MPI_Ssend(mine.data(), static_cast<int>(mine.size()), MPI_CHAR, 0, 0, MPI_COMM_WORLD);
  } else {
    all.assign(1, mine);
    for (int source = 1; source != size; ++source) {
      MPI_Status status;
      int length = 0;
      MPI_Probe(source, 0, MPI_COMM_WORLD, &status);
      MPI_Get_count(&status, MPI_CHAR, &length);
      std::string& text = all.emplace_back(static_cast<std::size_t>(length), '\0');
      MPI_Recv(text.data(), length, MPI_CHAR, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  MPI_Finalize();
  return size;
}
