// A process's batches, from their first call until it is known what became of their kernels.
#pragma once

#include "analyzers/model/batch.h"

struct in_flight {
    struct process *process;
    GQueue unsettled;
    GHashTable *batches;      // eager ones, by id
    GHashTable *kernel_homes; // the batch of each launch and run
    int64_t taken;
};

void in_flight_init(struct in_flight *in_flight, struct process *process);
void in_flight_clear(struct in_flight *in_flight);
// An eager batch: NULL if there is none, and made if there is none.
struct batch *in_flight_find(const struct in_flight *in_flight, int64_t id);
struct batch *in_flight_batch(struct in_flight *in_flight, int64_t id);
// A replay's batch, which has its kernels already.
void in_flight_add(struct in_flight *in_flight, struct batch *batch);
void in_flight_on_launch(struct in_flight *in_flight, const struct record_launch *launch);
void in_flight_on_running(struct in_flight *in_flight, const struct record_running *record);
void in_flight_on_kernel(struct in_flight *in_flight, const struct record_kernel *record);
// True if the oldest is settled, or cannot be waited for any longer.
bool in_flight_is_ready(const struct in_flight *in_flight, int64_t now);
// The oldest, resolved, for the caller to free; or NULL.
struct batch *in_flight_take(struct in_flight *in_flight, bool at_end);
