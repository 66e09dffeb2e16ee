// The results of payload checks: where NaNs were, and which outputs were not what they should be.
#pragma once

#include "analyzers/model/job.h"

// The first checked operation of a rank in which something was seen.
struct sighting {
    struct op op; // its member is NULL if there was none
    int64_t count;
};

struct sightings {
    struct sighting nan_in, nan_out, infinity_in, infinity_out;
};

// An operation whose outputs disagree with each other, or with what was sent.
struct damage {
    struct op op;
    int64_t seen;       // when the wrong output was scanned
    GPtrArray *wrong;   // of struct rank
    GPtrArray *senders; // those whose data arrived changed, where that can be told
    bool against_input;
    bool singles_out; // the other ranks' outputs are right, so these ranks stand out
};

struct payloads {
    int64_t period;
    int64_t checked, compared, damaged;
    GHashTable *sightings; // by rank
    GPtrArray *damages;    // the first on each communicator
    struct samples *samples;
};

// Every record in turn, and NULL at the end.
void payloads_observe(struct process *process, const struct record *record);
// An operation that has just been issued or replayed.
void payloads_describe(const struct op *op);
void payloads_compare(const struct match *match);
void payloads_free(struct payloads *payloads);

static inline bool op_precedes(const struct op *a, const struct op *b)
{
    return (COMPARE(a->entered, b->entered) ?: COMPARE(a->position, b->position)) < 0;
}
