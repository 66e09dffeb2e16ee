// When the library wakes: before main, at the first NCCL call, at fork and at exit.
#pragma once

#include "interpose/copies.h"

// False under LAGGARD_DISABLE=1.
bool lifecycle_is_enabled(void);
// False if this process will never have a trace.
bool lifecycle_may_record(void);
// The job is using NCCL: reviews the policy and opens the trace. `copy` is NULL for a static NCCL.
// `reads_settings` says that NCCL will have read its settings once this call is made.
void lifecycle_use_nccl(const struct nccl_copy *copy, bool reads_settings);
// Journals the settings that the job has changed since NCCL started. It reads all the environment.
void lifecycle_review_settings(void);
