// Finds and parses the policy files. A faulty line becomes a warning, and the rest still apply.
#pragma once

#include "tracer/policy/plan.h"

#define SITE_POLICY "/etc/laggard/policy.conf"

extern const char *const action_names[ACTION_COUNT];

// `site_file` is NULL for SITE_POLICY.
void rules_read(struct plan *plan, const char *site_file);
