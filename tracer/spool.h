// Makes and removes this process's spool.
#pragma once

#include "tracer/format/spool_file.h"

// Rings after the first four belong to one thread each, largest first.
enum {
    SPOOL_OVERFLOW_RING = 1,
    SPOOL_SIGNAL_RING = 2,
    SPOOL_EVIDENCE_RING = 3,
    SPOOL_FIRST_THREAD_RING = 4,
    SPOOL_FIRST_MEDIUM_RING = 6,
    SPOOL_FIRST_SMALL_RING = 10,
};

// Falls back on anonymous memory. NULL if even that fails.
struct spool_header *spool_create(const char *trace_directory);
bool spool_outlives_process(void);
// Empty if the spool is not a file.
const char *spool_folder(void);
void spool_remove(void);
// Leaves a sign of life, and a fresh calibration. One thread at a time.
void spool_beat(struct spool_header *spool);
