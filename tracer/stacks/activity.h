// When NCCL last made progress, and which threads call it. The drain sees every record anyway, so
// this costs the job's threads nothing.
#pragma once

#include <sys/types.h>

#include "tracer/format/record.h"

// For the drain, while the record's time is still in ticks.
void activity_observe(const struct record *record);
// In ticks. 0 before the first call.
int64_t activity_last_progress(void);
// ROLE_CALLS_NCCL and ROLE_CALLED_LAST, where they apply.
unsigned activity_roles(pid_t tid);
void activity_forget_after_fork(void);
