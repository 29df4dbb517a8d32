// Prints the headers' release in each of its forms.

#include <cstdio>

#include <sidus/sidus.hpp>

#if SIDUS_VERSION < 100
#error "the preprocessor must be able to compare releases"
#endif

int main() {
  std::printf("%d.%d.%d is " SIDUS_VERSION_STRING " is %d\n", SIDUS_VERSION_MAJOR, SIDUS_VERSION_MINOR,
              SIDUS_VERSION_PATCH, SIDUS_VERSION);
}
