// Reads all processes of a job side by side, and hands their operations to the matching.
#pragma once

#include "analyzers/model/job.h"

void reading_run(struct job *job);
