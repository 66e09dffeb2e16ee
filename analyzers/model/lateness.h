// Hands the operations of the job that is being read to its pace.
#pragma once

#include "analyzers/model/pace/pace.h"

struct pace *lateness_pace(void);
void lateness_measure(struct op *op);
void lateness_observe(struct comm *comm, GArray *ops);
void lateness_forget(const struct process *process);
