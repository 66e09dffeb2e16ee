// What memory lies at each address of one process, as of the record being read.
#pragma once

#include "analyzers/model/job.h"

struct range {
    uint64_t start, end;
};

static inline struct range range_of(uint64_t start, uint64_t size)
{
    return (struct range){start, size > UINT64_MAX - start ? UINT64_MAX : start + size};
}

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end && a.start < a.end && b.start < b.end;
}

static inline bool range_holds(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

struct mapping {
    struct range range;
    struct record_mapped record;
};

// What lies behind a buffer.
struct backing {
    const struct mapping *first; // NULL if nothing is known at its start
    struct range whole;          // the adjoining mappings that it touches
    unsigned segments;
    bool complete, shareable;
    uint64_t identity; // changes with the physical memory
};

struct address_space {
    GTree *mappings;
    GHashTable *by_handle; // the job's own
};

void address_space_init(struct address_space *space);
void address_space_clear(struct address_space *space);
void address_space_map(struct address_space *space, const struct record_mapped *record);
void address_space_unmap(struct address_space *space, const struct record_unmapped *record);
// These two give NULL if there is none.
const struct mapping *address_space_at(const struct address_space *space, uint64_t address);
const struct mapping *address_space_of_handle(const struct address_space *space, int64_t handle);
struct backing address_space_behind(const struct address_space *space, struct range buffer);
