// Every cause of a finding, declared once. Ids and kinds are part of the JSON contract.
#pragma once

#include "analyzers/diagnose/config_causes.h"
#include "analyzers/diagnose/failure_causes.h"
#include "analyzers/diagnose/hazard_causes.h"

// C(CONSTANT, id, kind, meaning, action)
// clang-format off
#define CAUSE_TABLE(C) \
    C(SLOW_GPU, "slow-gpu", "straggler", \
      "A rank enqueues on time, but its GPU takes longer than its peers' between collectives.", \
      "Check that GPU's clocks, temperature and other users, and whether the rank has more work.") \
    C(LATE_HOST, "late-host", "straggler", \
      "A rank's host enqueues later than its peers', so its GPU sits idle.", \
      "Check that process's data loading, CPU affinity and competing processes.") \
    FAILURE_CAUSES(C) HAZARD_CAUSES(C) CONFIG_CAUSES(C)
// clang-format on

#define CAUSE_CONSTANT(constant, ...) CAUSE_##constant,
enum cause {
    CAUSE_TABLE(CAUSE_CONSTANT) CAUSE_COUNT
};

struct cause_row {
    const char *id;
    const char *kind;
    const char *meaning;
    const char *action;
};

extern const struct cause_row cause_rows[CAUSE_COUNT];
