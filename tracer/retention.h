// The definitions that a new segment must repeat, since older segments will be deleted.
#pragma once

#include "tracer/format/record.h"

struct retained;

struct retention {
    struct retained *first;
    struct retained *last;
    size_t bytes;
    void *mappings; // a tree by address, since a job can have thousands and free them in any order
};

// Keeps a definition, obeys a retire record, and ignores the rest. False if there was no room.
bool retention_observe(struct retention *retention, const struct record *record);
void retention_each(const struct retention *retention, void (*visit)(const struct record *));
