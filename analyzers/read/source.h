// One process's records, oldest first: its segments, then whatever its spool holds beyond them.
// Another tool's file yields the same records.
#pragma once

#include "analyzers/read/profile.h"
#include "analyzers/read/recorder.h"
#include "analyzers/read/segment.h"
#include "analyzers/read/spools.h"

#define FOREVER (INT64_MAX / 2)

enum {
    NOT_RECORDED = -1 // a count, data type, reduction or root that another tool's file lacks
};

struct source {
    uint64_t process;
    GArray *segments;        // of struct source_segment, in order
    struct spool *spool;     // or NULL
    struct dump *dump;       // for a rank that Flight Recorder recorded, and NULL for a trace
    struct profile *profile; // likewise, for PyTorch's profiler
    GPtrArray *problems;
};

struct source_segment {
    char *path;
    uint64_t first_sequence;
};

// How much of the process's life the records read so far account for.
struct coverage {
    int64_t alive_until;
    int64_t complete_until; // nothing that happened before this is still to come
    int64_t last_loss;      // records may be missing up to here
    int64_t lost[LOSS_CAUSE_COUNT];
    bool head_missing;
    bool frames_missing;
    bool running;
};

struct source_reader {
    const struct source *source;
    unsigned wanted_flags;
    unsigned next_segment;
    struct segment_reader segment;
    struct frame_decoder decoder;
    bool in_frame;
    uint64_t next_sequence;
    struct ring_cursor cursors[SPOOL_RINGS];
    struct ring_reader *rings; // once the segments are read
    struct dump_reader *dump;
    struct profile_reader *profile;
    struct clock_map clock;
    bool ended;
    bool exhausted;
    bool follows;     // the segments may grow
    uint64_t horizon; // while it follows, the first frame that it must not read yet
    bool caught_up;   // there is no record now, but more may come
    struct record record;
    struct coverage coverage;
};

void source_free(struct source *source);
// With `definitions_only`, frames that define nothing are skipped, and records may repeat.
struct source_reader *source_open(const struct source *source, bool definitions_only);
// Valid until the next call. NULL at the end, or with `caught_up` set. A reader that follows its
// source leaves the spool alone, and can go on to it once it follows no more.
const struct record *source_next(struct source_reader *reader);
void source_close(struct source_reader *reader);

static inline char *record_dup_text(const struct record *record)
{
    return record->text_size ? g_utf8_make_valid(record->text, record->text_size) : g_strdup("");
}
