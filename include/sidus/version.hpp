#pragma once

// The release that these headers belong to.

#define SIDUS_VERSION_MAJOR 0
#define SIDUS_VERSION_MINOR 1
#define SIDUS_VERSION_PATCH 0

/// The release as one number, for `#if`: 1.2.3 is 10203.
#define SIDUS_VERSION (SIDUS_VERSION_MAJOR * 10000 + SIDUS_VERSION_MINOR * 100 + SIDUS_VERSION_PATCH)

/// The release as a string literal.
#define SIDUS_VERSION_STRING "0.1.0"
