// The only thread that touches the trace directory, behind a bounded queue of frames.
#pragma once

#include "tracer/format/spool_file.h"

bool writer_start(const struct spool_header *spool);
// Never waits. A frame that finds no room is counted as lost.
void writer_submit(const uint8_t *frame, size_t size, uint32_t records, bool opens_segment);
// True when the next frame should open a segment: this one is full, or a frame was lost.
bool writer_wants_segment(void);
// The errno of the last failure, or 0. The writer has no standard error to say it on.
int writer_failure(void);
// Waits at most `nanos`. True if the last frame submitted is on disk.
bool writer_finish(int64_t nanos);
void writer_forget_after_fork(void);
