// The parts of a text report that tell of the job's speed.
#pragma once

#include <stdio.h>

#include "analyzers/diagnose/diagnosis.h"

// "1,204 steps", or the operations if there are no steps. The caller frees these.
char *describe_length(const struct pacing *pacing, uint64_t operations);
// "; 1.31x slower than it could be, since step 412 (14:03:22)", or nothing.
char *describe_slowdown(const struct diagnosis *diagnosis);
void print_advice(const struct impact *impact, FILE *out);
void print_pacing(const struct diagnosis *diagnosis, FILE *out);
