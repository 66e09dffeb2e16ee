// Which of one rank's calls on a channel goes with which of another's, when each has only a window
// of them and a clock of its own.
#pragma once

#include "analyzers/read/profile.h"

// What has been learnt of a rank, against the others with the same `family`.
struct bearing {
    int family;
    int64_t clock; // added to its times
    int64_t step;  // added to its steps' numbers
    double error;  // of the clock, at most
};

// One rank's calls on a channel.
struct run_of_calls {
    struct profile *profile; // NULL if there are none
    struct bearing *bearing;
    GPtrArray *calls;
    int shift; // its call i + shift goes with the channel's first rank's call i
};

struct pairing {
    int shift;
    int pairs;
    int overlaps;     // pairs that ran at the same time, by the bearings
    int same_steps;   // pairs that are in the same step, likewise; 0 if any is not
    int64_t lead;     // how much later the second rank's kernels end, on average
    int64_t step_gap; // and how much higher its steps' numbers are
    double error;     // how far the clocks' true offset can be from the lead
    double spread;    // of the ends, around the lead
};

// For a message, `a` is the sender. False if no pairing can be trusted.
bool pairing_find(const struct run_of_calls *a, const struct run_of_calls *b,
                  struct pairing *found);

#define RUN_CALL(run, index) ((struct profile_call *)(run)->calls->pdata[index])
