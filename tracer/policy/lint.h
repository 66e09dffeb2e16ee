// Finds settings that NCCL will not read as their author meant.
#pragma once

#include "tracer/policy/plan.h"

// Adds a warning for each, from the environment, NCCL's files and the rules.
void lint_plan(struct plan *plan);
