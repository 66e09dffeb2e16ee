// Aligns the clocks that no timed collective connects, well enough to order failures: by when
// untimed collectives were seen to finish, and else by when creations returned.
#pragma once

#include "analyzers/model/job.h"

// `ops` is one synchronising collective, which each of them has finished.
void rough_clocks_observe(const GArray *ops);
// After clocks_align.
void rough_clocks_align(struct job *job);
