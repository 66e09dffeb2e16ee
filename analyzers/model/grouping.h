// Sorts the processes of a trace directory into jobs and restart attempts.
#pragma once

#include "analyzers/model/job.h"

// An array of struct job, newest first, which frees them. Each has only its processes so far.
GPtrArray *grouping_find_jobs(GPtrArray *sources);
// The same for processes that are surveyed already, which the jobs only borrow.
GPtrArray *grouping_sort(GPtrArray *surveyed);
// The launcher's ids for the process's attempt, or "".
char *grouping_launcher_ids(const struct process *process);
