// The first pass over a process: its definitions, without its operations.
#pragma once

#include "analyzers/model/job.h"

struct process *survey_process(const struct source *source);
