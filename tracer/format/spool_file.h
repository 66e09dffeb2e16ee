// The spool file: a header that describes a process's rings, then the rings. A live process holds
// its lock. It never leaves its host; salvage turns it into a segment.
#pragma once

#include <limits.h>

#include "tracer/format/ring.h"

#define SPOOL_SUFFIX ".spool"
#define SPOOL_MAGIC 0x314c4f4f5053474cU // "LGSPOOL1"

enum {
    SPOOL_RINGS = 40,
    SPOOL_DEFINITION_RING = 0,
    SPOOL_PLACES = 3,
};

// The cycle counter and the process's clock, read together.
struct clock_pair {
    _Atomic int64_t ticks;
    _Atomic int64_t nanos;
};

struct spool_header {
    _Atomic uint64_t magic; // stored last
    uint64_t process;
    struct clock_pair first;
    struct clock_pair recent[2]; // written in turn, so that a kill leaves one whole
    _Atomic uint64_t beats;      // recent[beats % 2] is the last sign of life
    _Atomic int64_t end_ticks;   // set by an exit that runs no handlers
    _Atomic int64_t end_status;
    _Atomic int64_t lost[LOSS_CAUSE_COUNT];
    char directory[PATH_MAX]; // of the trace
    char stem[128];           // of the segments' names
    struct ring_state rings[SPOOL_RINGS];
};

struct clock_map {
    int64_t ticks;
    int64_t nanos;
    double nanos_per_tick;
};

struct clock_map spool_clock(const struct spool_header *spool);
int64_t clock_map_nanos(const struct clock_map *map, int64_t ticks);
// Turns a ring record's cycle counts into nanoseconds.
void clock_map_apply(const struct clock_map *map, struct record *record);

struct ring spool_ring(struct spool_header *spool, unsigned index);

// The folder for spools at one of the places, in order of preference. False if it is not set.
bool spool_place(unsigned index, char path[PATH_MAX]);
// Opens a spool folder, provided that it is this user's alone. Returns -1 otherwise.
int spool_open_folder(const char *path, bool create);
bool spool_is_abandoned(int file);
