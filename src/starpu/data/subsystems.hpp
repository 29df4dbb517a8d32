#pragma once

// What this folder starts and stops with each session. startup/lifecycle.cpp has the order.

namespace sidus::detail::capi {

struct session;

void start_allocation(session& now);
void stop_allocation(session& now);
void start_copies(session& now);
void stop_copies(session& now);
void start_memory_counts(session& now);
void start_disks(session& now);
void stop_disks(session& now);

}  // namespace sidus::detail::capi
