// Findings about a job, and the verdict that follows from them.
#pragma once

#include "analyzers/diagnose/causes.h"
#include "analyzers/diagnose/slowdowns/outcome.h"
#include "analyzers/model/job.h"

enum confidence {
    CERTAIN,
    LIKELY,
    POSSIBLE,
};

enum verdict {
    VERDICT_HEALTHY,
    VERDICT_SLOW,
    VERDICT_HAZARD,
    VERDICT_FAILED,
    VERDICT_INCONCLUSIVE,
};

// Whose code a hazard lies in.
enum fault {
    FAULT_NOT_ASKED,
    FAULT_APPLICATION,
    FAULT_NCCL,
    FAULT_UNDETERMINED,
};

// A buffer that a finding is about.
struct place {
    const struct rank *rank;
    uint64_t address, size;
    const struct op *op; // or NULL
};

struct finding {
    enum cause cause;
    enum confidence confidence;
    int64_t time;        // on the job's clock; failures are listed by it
    GPtrArray *culprits; // of struct rank
    char *summary;
    GPtrArray *evidence;
    GPtrArray *victims; // of struct rank
    char *action;       // the cause's, unless a diagnosis knows better
    GArray *places;
    enum fault fault;
    struct impact *impact; // of a slowdown, or NULL
    bool explains_failure; // a hazard or setting that the job's failure follows from
};

struct diagnosis {
    const struct job *job;
    enum verdict verdict;
    GPtrArray *findings;
    GPtrArray *notes;
    GHashTable *conditions; // struct rank to a constant word for what it was last doing
    double slowdown;        // 0 if unknown
    double run_slowdown;    // the same over the whole run
    double gpu_hours;       // lost to it
    struct pacing *pacing;  // NULL if unknown
    struct remedy_options options;
    bool evidence_is_thin;
};

// `job` has been through ranks_build and reading_run.
struct diagnosis *diagnosis_make(const struct job *job, const struct remedy_options *options);
void diagnosis_free(struct diagnosis *diagnosis);
const char *verdict_name(enum verdict verdict);
const char *fault_name(enum fault fault);
const char *confidence_name(enum confidence confidence);

// For the files that each answer one question.
G_GNUC_PRINTF(5, 6)
struct finding *diagnosis_add(struct diagnosis *diagnosis, enum cause cause,
                              enum confidence confidence, int64_t time, const char *summary, ...);
bool diagnosis_blames(const struct diagnosis *diagnosis, const struct rank *rank);
#define ADD_LINE(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

void diagnose_failures(struct diagnosis *diagnosis);
void diagnose_stacks(struct diagnosis *diagnosis);
void diagnose_hazards(struct diagnosis *diagnosis);
void diagnose_payloads(struct diagnosis *diagnosis);
void diagnose_configuration(struct diagnosis *diagnosis);
void diagnose_stragglers(struct diagnosis *diagnosis);
void diagnose_blind_spots(struct diagnosis *diagnosis);
