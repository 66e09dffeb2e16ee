// Driver calls that can block. Each is noted in memory, and only a slow one reaches the journal.
#pragma once

#include <stdint.h>

#include "tracer/format/vocabulary.h"

struct blocking_call;

// `function` must be a constant. Returns NULL if too many threads are blocked.
struct blocking_call *blocking_begin(const char *function, enum blocked_on waits_for,
                                     const void *stream, int device, const void *caller);
void blocking_end(struct blocking_call *call);
// Journals the calls that have become slow, and those of them that have since returned.
void blocking_poll(void);
void blocking_forget_after_fork(void);
