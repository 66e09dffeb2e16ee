// Phrases for places in the job's code. Each lasts until words_release.
#pragma once

#include "analyzers/model/job.h"

struct snapshot;
struct task;

// "step (train.c:41) < main (train.c:80)". `site` is 0 where only the caller is known.
const char *words_place(const struct process *process, int64_t caller, int64_t site, bool inferred);
const char *words_site(const struct op *op);
// "thread 812 (python), which holds the GIL, was asleep in futex"
const char *words_task(const struct task *task);
// "at signal 15 (Terminated)", or "after 4.1 s with no NCCL progress"
const char *words_snapshot(const struct snapshot *snapshot);
