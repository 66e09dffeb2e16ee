// The model of a running job, kept open so that each update costs only what is new. It takes in
// whole frames alone. To judge the job, a forked copy reads the rest and concludes.
#pragma once

#include "analyzers/model/job.h"

struct live {
    GPtrArray *problems; // damage that was met so far
    GPtrArray *passing;  // what troubled the last search, such as a file that is being created
    GPtrArray *jobs;     // newest first, with `job` among them after live_conclude
    struct job *job;     // the one that is followed, or NULL
    unsigned attempt;    // rises when another job takes its place
    unsigned running;    // processes, of any job, that have neither ended nor fallen silent

    char *directory;
    int64_t patience;
    struct inputs *inputs;
    GPtrArray *followed; // in the order of the sources
    GHashTable *by_process;
    struct reading *reading;
    int64_t held_until;
    bool is_superseded;
};

// A process with no spool here, and no new frame for `patience`, is taken to be gone.
struct live *live_new(const char *directory, int64_t patience);
void live_free(struct live *live);
void live_update(struct live *live);
// Leaves `job` ready for a diagnosis. The model cannot be updated or freed afterwards.
void live_conclude(struct live *live);

static inline int64_t live_now(void)
{
    return g_get_monotonic_time() * 1000;
}
