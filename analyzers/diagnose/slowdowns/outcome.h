// What a report says of a job's speed, beyond the words of its findings.
#pragma once

#include "analyzers/model/pace/bubbles.h"

enum tier {
    TIER_WATCH,
    TIER_AT_CHECKPOINT,
    TIER_NOW,
};

// In order of cost.
enum remedy {
    REMEDY_WAIT,
    REMEDY_REBALANCE,
    REMEDY_REARRANGE,
    REMEDY_RESTART,
    REMEDY_COUNT,
};

// What the user has said of the job.
struct remedy_options {
    int micro_batches;          // in a step, over all replicas; 0 if unknown
    double costs[REMEDY_COUNT]; // seconds for which the job stands still
};

struct replica_share {
    GPtrArray *ranks;
    int micro_batches;
};

struct advice {
    enum remedy remedy;
    double gain;
    double cost;
    bool recommended;
    GArray *split; // of struct replica_share, or NULL
    char *text;
};

// Of one finding.
struct impact {
    int64_t since_step, until_step; // the latter is -1 while it lasts
    int64_t since;                  // on the job's clock
    double slowdown;
    double share; // of all the time that the job lost
    double gpu_hours;
    enum tier tier;
    GArray *advice;
};

struct change {
    int64_t step, time;
    double ratio;
};

struct stage {
    GPtrArray *ranks;
    double compute; // seconds in a step
    struct bubbles bubbles;
};

// Of the job's largest team.
struct pacing {
    int64_t count;
    bool in_windows;
    double seconds;
    double ideal_slowdown; // against mean compute and median transfers
    GArray *changes;
    unsigned data, tensor;
    GArray *stages; // empty with no pipeline
};

const char *tier_name(enum tier tier);
const char *remedy_name(enum remedy remedy);
void impact_free(struct impact *impact);
void pacing_free(struct pacing *pacing);
