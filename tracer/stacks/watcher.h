// The thread that takes snapshots at stalls and fatal signals, and looks out for stopped peers.
#pragma once

#include "tracer/format/spool_file.h"

// Does nothing under LAGGARD_STACKS=0.
void watcher_start(struct spool_header *spool);
void watcher_stop(void);
void watcher_forget_after_fork(void);
