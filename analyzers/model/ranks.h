// Builds a job's communicators and ranks, and gives the ranks their global numbers.
#pragma once

#include "analyzers/model/job.h"

void ranks_build(struct job *job);
// Takes in communicators that were surveyed since. False if the job must be built anew instead.
bool ranks_extend(struct job *job);
