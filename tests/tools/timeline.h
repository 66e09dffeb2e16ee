// A timeline of Megatron's timers, as published with ByteDance's what-if analysis of stragglers:
// a row for each thing that a rank did in a sampled step, timed from that step's start.
#pragma once

#include "analyzers/model/job.h"

enum circle {
    NOBODY, // compute
    EVERYONE,
    SAME_STAGE,
    SAME_REPLICA,
    BOTH_ENDS, // the first and last stages of a replica
    CIRCLE_COUNT,
};

enum part {
    PART_OTHER,
    PART_BACKWARD, // what the gradients wait for
    PART_LAYERNORM,
    PART_EMBEDDING,
};

struct row_type {
    const char *name;
    enum operation operation;
    enum circle circle;
    enum part part;
    int toward; // the peer's stage, less the rank's own
};

struct row {
    const struct row_type *type;
    int replica, stage, rank, step;
    int64_t start, end;
    unsigned line;
};

#define ROW(rows, index) (&g_array_index(rows, struct row, index))

// Exits with a message if the file is not a timeline.
GArray *timeline_read(const char *path);
G_GNUC_NORETURN G_GNUC_PRINTF(2, 3) void timeline_refuse(unsigned line, const char *format, ...);
