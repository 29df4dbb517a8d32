// What --save and --load do. A file has the field as /u, and the number of steps behind it as /step.

#include "ranks.hpp"
#include "simulation.hpp"

#ifdef HAVE_HDF5
#include <sidus/hdf5.hpp>
#endif

namespace examples::heat3d {

#ifdef HAVE_HDF5

void save(sidus::mpi::cluster& world, const std::string& file, const field& u, std::size_t step) {
  sidus::hdf5::save(world, file, {{"u", u}, {"step", step}}).wait();
}

std::size_t load(sidus::mpi::cluster& world, const std::string& file, const field& u) try {
  std::size_t step = 0;
  sidus::hdf5::load(world, file, {{"u", u}, {"step", step}});
  return step;
} catch (const sidus::error& refusal) {
  throw shared_failure(refusal.what());
}

#else

void save(sidus::mpi::cluster& /*world*/, const std::string& /*file*/, const field& /*u*/,
          std::size_t /*step*/) {
  throw shared_failure("--save needs a build with HDF5");
}

std::size_t load(sidus::mpi::cluster& /*world*/, const std::string& /*file*/, const field& /*u*/) {
  throw shared_failure("--load needs a build with HDF5");
}

#endif

}  // namespace examples::heat3d
