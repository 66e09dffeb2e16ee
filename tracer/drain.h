// The thread that turns the rings into frames for the writer.
#pragma once

#include "tracer/format/spool_file.h"

bool drain_start(struct spool_header *spool);
// Drains what is left and closes the trace. False unless it is on disk within `nanos`.
bool drain_finish(int exit_status, int64_t nanos);
void drain_forget_after_fork(void);
