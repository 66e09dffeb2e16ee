// Runs steps' dependency graphs again with other times, to see what they would have taken.
#pragma once

#include "analyzers/model/pace/pace.h"

// A step's times, to be changed.
struct variant {
    const struct step *step;
    float *delays;    // by node
    float *transfers; // by meeting
};

typedef void variant_editor(struct variant *variant, const void *context);

// The seconds that the steps take, one after another. They all have graphs. `edit` may be NULL.
double replay_steps(const struct team *team, GPtrArray *steps, variant_editor *edit,
                    const void *context);
