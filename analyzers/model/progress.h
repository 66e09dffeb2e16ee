// Finds the operations that never completed.
#pragma once

#include "analyzers/model/job.h"

// Every match comes here, in its channel's order, once no rank will add to it.
// False if an abort or an error ended it, so that its times say nothing of clocks or pace.
bool progress_observe(struct channel *channel, const struct match *match);
void progress_conclude(struct job *job);
