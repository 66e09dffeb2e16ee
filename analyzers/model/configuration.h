// The versions and settings that a process ran with.
#pragma once

#include "analyzers/model/job.h"

// A change that came after NCCL had started, and may have come after it read the value.
struct late_change {
    int64_t time; // when it was seen: at a communicator's creation, a capture or the exit
    char *name;
    char *value; // NULL if it was unset
};

void configuration_define(struct process *process, const struct record *record);
void configuration_free(struct configuration *configuration);

// Whether the value in effect is a default of Laggard's policy, and neither chosen nor forced.
bool configuration_defaulted(const struct process *process, const char *name);
// As ncclGetVersion gives it, or 0 if unknown. Of several copies, the first that was used.
int configuration_nccl_version(const struct process *process);
// Where the value in effect comes from, as in "from /etc/nccl.conf:3". NULL if it is unset.
const char *configuration_source(const struct process *process, const char *name);
// Of struct late_change, oldest first.
GPtrArray *configuration_late_changes(const struct process *process);
// The policy's warnings, as text.
GPtrArray *configuration_warnings(const struct process *process);
// Whether NCCL reads the variable anew for each communicator.
bool configuration_is_reread(const char *name);
