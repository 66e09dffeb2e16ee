// Every cause of a finding, declared once. Ids and kinds are part of the JSON contract.
#pragma once

#include "analyzers/diagnose/config_causes.h"
#include "analyzers/diagnose/failure_causes.h"
#include "analyzers/diagnose/hazard_causes.h"
#include "analyzers/diagnose/slowdown_causes.h"

// C(CONSTANT, id, kind, meaning, action)
// clang-format off
#define CAUSE_TABLE(C) \
    SLOWDOWN_CAUSES(C) FAILURE_CAUSES(C) HAZARD_CAUSES(C) CONFIG_CAUSES(C)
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
