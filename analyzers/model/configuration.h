// The versions and settings that a process ran with.
#pragma once

#include "analyzers/model/job.h"

void configuration_define(struct process *process, const struct record *record);
void configuration_free(struct configuration *configuration);

// Whether the value in effect comes from Laggard's policy, and not from the user or the job.
bool configuration_defaulted(const struct process *process, const char *name);
// As ncclGetVersion gives it, or 0 if unknown. Of several copies, the first that was used.
int configuration_nccl_version(const struct process *process);
