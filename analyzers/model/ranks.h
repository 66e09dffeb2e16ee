// Builds a job's communicators and ranks, and gives the ranks their global numbers.
#pragma once

#include "analyzers/model/job.h"

void ranks_build(struct job *job);
