#pragma once

// The libraries hide every symbol that has neither of these marks.

/// Programs may call it.
#define SIDUS_API [[gnu::visibility("default")]]
/// Only Sidus's other libraries, its drivers, its command and its tests do, and any release may change it.
#define SIDUS_INTERNAL SIDUS_API
