// Another tool's account of a rank, written out as the records that the library would have made.
#pragma once

#include <glib.h>

#include "tracer/format/record.h"

#define UNKNOWN_HOST "unknown host"

enum {
    NO_DEVICE = -1
};

// A queue of records. A function's id is its operation.
struct transcript {
    GArray *records;
    unsigned handed_out;
    GStringChunk *texts;
    int64_t last_id; // of a call
};

void transcript_init(struct transcript *transcript);
void transcript_clear(struct transcript *transcript);
// The text, which may be NULL, is copied.
void transcript_add(struct transcript *transcript, struct record record, const char *text);
G_GNUC_PRINTF(3, 4)
void transcript_printf(struct transcript *transcript, struct record record, const char *format,
                       ...);
// The process, its global rank, what timed its kernels, and the functions.
void transcript_introduce(struct transcript *transcript, struct record_process process,
                          const char *host, int rank, enum gpu_clock clock);
// A launch, and the calls that it serves: one, a group of several, or none that is known. Gives
// them their ids, and returns the launch's.
int64_t transcript_add_batch(struct transcript *transcript, const struct record_call *calls,
                             unsigned count, struct record_launch launch, int64_t returned);
// Valid until the next call. NULL once the queue is empty, after which it can be filled again.
const struct record *transcript_next(struct transcript *transcript);
