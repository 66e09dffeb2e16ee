// Follows one process's memory, registrations and graphs, and collects the hazards among them.
#pragma once

#include "analyzers/model/buffers/hazard.h"

// Every record in turn, and NULL at the end.
void buffers_observe(struct process *process, const struct source_reader *reader,
                     const struct record *record);
// Sets the `registration` of an operation that has just been issued or replayed.
void buffers_describe(struct op *op);
// NULL if none of the process's records has been read.
struct buffer_state *buffers_state(const struct process *process);
void buffers_free(struct buffers *buffers);
