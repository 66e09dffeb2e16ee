// Matches the ranks' operations, keeping only those in flight.
#pragma once

#include "analyzers/model/job.h"

void matching_deliver(struct job *job, struct op *op);
// Closes the matches that no process will add to. True if there was one.
bool matching_close_abandoned(struct job *job);
// Once every process is exhausted.
void matching_conclude(struct job *job);
// True if two ranks' operations can complete together.
bool matching_agree(const struct op *a, const struct op *b);
// Never 0. Equal for operations that agree, and almost never for others.
uint32_t matching_signature(const struct op *op);
