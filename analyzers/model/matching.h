// Reads all processes side by side and matches their operations, keeping only those in flight.
#pragma once

#include "analyzers/model/job.h"

void matching_run(struct job *job);
// True if two ranks' operations can complete together.
bool matching_agree(const struct op *a, const struct op *b);
