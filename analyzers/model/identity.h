// Gives each communicator one identity on all its ranks, from its unique id or its lineage.
#pragma once

#include "analyzers/model/job.h"

// Sets every member's identity. It is 0 where an ancestor's record is lost.
void identity_assign(GPtrArray *processes);
