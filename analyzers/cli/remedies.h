// The options that report and watch share, which say what the remedies for a slow job would cost.
#pragma once

#include "analyzers/diagnose/slowdowns/outcome.h"

#define REMEDY_DEFAULTS                                                                            \
    {                                                                                              \
        .costs = { 0, 10, 120, 600 }                                                               \
    }

// Rows for a table of GOptionEntry.
// clang-format off
#define REMEDY_ENTRIES(remedies) \
    {"micro-batches", 0, 0, G_OPTION_ARG_INT, &(remedies).micro_batches, \
     "A step has N micro-batches, over all replicas", "N"}, \
    {"rebalance-cost", 0, 0, G_OPTION_ARG_DOUBLE, &(remedies).costs[REMEDY_REBALANCE], \
     "Moving micro-batches stops the job this long (10)", "SECONDS"}, \
    {"rearrange-cost", 0, 0, G_OPTION_ARG_DOUBLE, &(remedies).costs[REMEDY_REARRANGE], \
     "Moving ranks stops it this long (120)", "SECONDS"}, \
    {"restart-cost", 0, 0, G_OPTION_ARG_DOUBLE, &(remedies).costs[REMEDY_RESTART], \
     "A checkpoint and restart stop it this long (600)", "SECONDS"}
// clang-format on

// NULL if the values make sense.
static inline const char *remedies_problem(const struct remedy_options *remedies)
{
    for (int remedy = 0; remedy < REMEDY_COUNT; remedy++)
        if (!(remedies->costs[remedy] >= 0 && remedies->costs[remedy] <= 1e9))
            return "A cost must be a number of seconds, from 0 to 1e9.";
    return remedies->micro_batches < 0 ? "--micro-batches cannot be negative." : NULL;
}
