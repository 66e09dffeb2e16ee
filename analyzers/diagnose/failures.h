// The questions that make up the diagnosis of a failure, and what they share.
#pragma once

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/waiting.h"

enum {
    // Past this, further faults join an earlier finding.
    MAX_FINDINGS = 16
};

// What the inquiry knows of one rank. Times are on the job's clock, and FOREVER if they never came.
struct standing {
    int64_t waiting_since; // in the earliest of its waits that lasted too long
    int64_t gave_up;       // its first abort that no work followed
    int64_t known_until;   // it was alive and undisturbed, and its record is whole
    struct finding *fault; // the finding that accounts for whatever it fails to do
    bool is_stopped;
    const char *condition; // set where the wait-for graph knows better than the rank's own record
};

struct inquiry {
    struct diagnosis *diagnosis;
    const struct job *job;
    int64_t threshold;      // of a stall
    int64_t stalled_at;     // when a wait first passed it, or FOREVER
    int64_t first_echo;     // the first error that may come from a peer, or FOREVER
    int64_t first_death;    // by a signal, or FOREVER
    GHashTable *standings;  // by rank
    GHashTable *mismatches; // a channel to the finding that explains it
};

struct standing *standing_of(const struct inquiry *inquiry, const struct rank *rank);
// The standing of a process's first rank.
struct standing *process_standing(const struct inquiry *inquiry, const struct process *process);
// For how long `process` is known to have gone on after a time in the life of `other`.
int64_t inquiry_outlived(const struct inquiry *inquiry, const struct process *process,
                         const struct process *other, int64_t time);
// Makes the ranks the finding's culprits.
void inquiry_blame(struct inquiry *inquiry, struct finding *finding, GPtrArray *ranks);
// The earliest so far, or NULL.
struct finding *inquiry_first_finding(const struct inquiry *inquiry);
// True for one process, or less than half of the job. More have some cause in common.
bool inquiry_are_few(const struct inquiry *inquiry, GPtrArray *ranks);

static inline bool finding_is(const struct finding *finding, const char *kind)
{
    return g_str_equal(cause_rows[finding->cause].kind, kind);
}

void diagnose_mismatches(struct inquiry *inquiry);
void diagnose_own_errors(struct inquiry *inquiry);
void diagnose_stops(struct inquiry *inquiry);
void diagnose_deaths(struct inquiry *inquiry);
void diagnose_failed_creations(struct inquiry *inquiry);
void diagnose_hangs(struct inquiry *inquiry);
void diagnose_silences(struct inquiry *inquiry);
void diagnose_first_error(struct inquiry *inquiry);
void diagnose_conditions(struct inquiry *inquiry);

// Died of a fault in its own code, and not at another's hand.
bool process_crashed(const struct process *process);
