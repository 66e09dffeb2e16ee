// Aligns the processes' clocks: the ranks of a synchronising collective finish almost together.
#pragma once

#include "analyzers/model/job.h"

// `ops` is one such collective, on all of the communicator's traced ranks.
void clocks_observe(struct comm *comm, const GArray *ops);
// Sets each process's offset and error. They hold for the end of the trace, whatever the drift.
void clocks_align(struct job *job);
