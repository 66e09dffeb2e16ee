// Hands each record and operation to the parts of the model that stand beside the matching.
#pragma once

#include "analyzers/model/job.h"

void aspects_open(struct process *process);
void aspects_close(struct process *process);
// A definition, in the first pass.
void aspects_define(struct process *process, const struct record *record);
// Every record, in the second pass, and NULL at the end.
void aspects_observe(struct process *process, const struct source_reader *reader,
                     const struct record *record);
// An operation that has just been issued or replayed.
void aspects_describe(struct op *op);
// A match that is closing, whose operations agree.
void aspects_compare(const struct match *match);
