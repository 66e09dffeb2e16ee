// The first pass over a process: its definitions, without its operations.
#pragma once

#include "analyzers/model/job.h"

struct process *survey_process(const struct source *source);
// Takes in what is new for a reader of definitions. True if that may change the jobs or their
// ranks.
bool survey_continue(struct process *process, struct source_reader *reader);
