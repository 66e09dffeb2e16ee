// The time for which a pipeline's stages wait for each other.
#pragma once

#include "analyzers/model/job.h"

struct graph;
struct layout;
struct peers;

// Seconds in a step.
struct bubbles {
    double warm_up, steady, drain;
};

// Means over steps that have graphs.
struct bubbles bubbles_of(const struct layout *layout, const struct peers *stage, GPtrArray *steps);
// How many messages a rank of the first stage sends in a step.
unsigned bubbles_micro_batches(const struct layout *layout, const struct graph *graph);
