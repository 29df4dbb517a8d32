// nanobind's own library, from the sources that its package installs.

#include <nb_combined.cpp>
