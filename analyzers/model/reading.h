// Reads all processes of a job side by side, and hands their operations to the matching.
#pragma once

#include "analyzers/model/job.h"

void reading_run(struct job *job);

// The same in steps, for a job that is still running.
struct reading *reading_open(struct job *job);
// The reader of the job's process at that index, or NULL once it has reached its end.
struct source_reader *reading_reader(const struct reading *reading, unsigned process);
// Reads until every reader has caught up or ended.
void reading_advance(struct reading *reading);
// These free it. The first reads all that is left, spools included; the second reads no more.
void reading_conclude(struct reading *reading);
void reading_abandon(struct reading *reading);
