// Findings about a job, and the verdict that follows from them.
#pragma once

#include "analyzers/diagnose/causes.h"
#include "analyzers/model/job.h"

enum confidence {
    CERTAIN,
    LIKELY,
    POSSIBLE,
};

enum verdict {
    VERDICT_HEALTHY,
    VERDICT_SLOW,
    VERDICT_FAILED,
    VERDICT_INCONCLUSIVE,
};

struct finding {
    enum cause cause;
    enum confidence confidence;
    int64_t time;        // on the job's clock; failures are listed by it
    GPtrArray *culprits; // of struct rank
    char *summary;
    GPtrArray *evidence;
};

struct diagnosis {
    const struct job *job;
    enum verdict verdict;
    GPtrArray *findings;
    GPtrArray *notes;
    double slowdown; // 0 if unknown
    bool evidence_is_thin;
};

// `job` has been through ranks_build and matching_run.
struct diagnosis *diagnosis_make(const struct job *job);
void diagnosis_free(struct diagnosis *diagnosis);
const char *verdict_name(enum verdict verdict);
const char *confidence_name(enum confidence confidence);

// For the files that each answer one question.
G_GNUC_PRINTF(5, 6)
struct finding *diagnosis_add(struct diagnosis *diagnosis, enum cause cause,
                              enum confidence confidence, int64_t time, const char *summary, ...);
bool diagnosis_blames(const struct diagnosis *diagnosis, const struct rank *rank);
#define ADD_LINE(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

void diagnose_mismatches(struct diagnosis *diagnosis);
void diagnose_deaths(struct diagnosis *diagnosis);
void diagnose_hangs(struct diagnosis *diagnosis);
void diagnose_errors(struct diagnosis *diagnosis);
void diagnose_stragglers(struct diagnosis *diagnosis);
void diagnose_blind_spots(struct diagnosis *diagnosis);
