// Records what each thread is doing, without stopping or signalling any. It takes no lock and
// allocates nothing, since a thread that has crashed may hold any. For the watching thread alone.
#pragma once

#include "tracer/stacks/signals.h"

// `fatal` is NULL at a stall, and that snapshot ends early once `interrupted` is set.
void snapshot_take(const struct fatal_signal *fatal, int64_t last_progress,
                   const atomic_bool *interrupted);
