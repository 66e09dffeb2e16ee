#pragma once

#include <stdio.h>

#include "analyzers/model/job.h"

// Every thread of the process's last snapshot, as text. False if it has none.
bool render_threads(const struct process *process, FILE *out);
