// Turns one process's calls, launches, replays and kernel times into operations, in the order
// in which it issued them.
#pragma once

#include "analyzers/model/job.h"

struct executions;

struct executions *executions_open(struct process *process);
struct source_reader *executions_reader(const struct executions *executions);
// False while the reader has caught up with a running process; and at the end, when the process's
// totals and coverage are final.
bool executions_next(struct executions *executions, struct op *op);
void executions_close(struct executions *executions);
