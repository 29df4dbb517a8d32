// Keeps two numbers in vector registers across a thread's first use of its variables.

#include <array>

thread_local std::array<double, 8> remembered{1, 1, 1, 1, 1, 1, 1, 1};

extern "C" double remember(double left, double right) { return remembered[0] = remembered[7] * left * right; }
