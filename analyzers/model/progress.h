// Finds the operations that never completed.
#pragma once

#include "analyzers/model/job.h"

// Every match comes here, in its channel's order, once no rank will add to it.
void progress_observe(struct channel *channel, const struct match *match);
void progress_conclude(struct job *job);
