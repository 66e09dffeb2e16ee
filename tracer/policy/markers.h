// The variables by which a process tells its children what the policy has done.
#pragma once

#include "tracer/policy/names.h"
#include "tracer/policy/plan.h"

// Each lists NAME=VALUE with spaces between: what rules set, and what the environment had before.
#define MARKER_SET "LAGGARD_DEFAULTED"
#define MARKER_DISPLACED "LAGGARD_DISPLACED"
#define MARKER_SEPARATOR " " NCCL_PREFIX
// Lists a hash of each warning that has been printed.
#define MARKER_WARNED "LAGGARD_WARNED"

// The name's value in that marker, not terminated, or NULL.
const char *marker_find(const char *marker, const char *name, size_t *size);
// Whether a parent's rule, and not the user, gave the variable this value.
bool marker_claims(const char *name, const char *value);

// The markers' texts for a plan, or NULL where they would be empty.
const char *marker_list_set(struct plan *plan);
const char *marker_list_displaced(struct plan *plan);
const char *marker_list_warned(struct plan *plan);

// True for one rank on each host, unless a parent has printed the warning.
bool marker_should_print(const char *warning);
