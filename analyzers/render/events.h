#pragma once

#include <stdio.h>

#include "analyzers/model/job.h"

// Prints every record of the process as a line of JSON.
void render_events(const struct process *process, FILE *out);
