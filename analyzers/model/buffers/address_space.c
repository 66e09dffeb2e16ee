#include "analyzers/model/buffers/address_space.h"

#include "tracer/format/hash.h"

// Ranges that overlap are equal.
static int by_range(const void *left, const void *right, void *unused)
{
    (void)unused;
    const struct range *a = left, *b = right;
    return (a->start >= b->end) - (b->start >= a->end);
}

void address_space_init(struct address_space *space)
{
    space->mappings = g_tree_new_full(by_range, NULL, NULL, g_free);
    space->by_handle = g_hash_table_new(NULL, NULL);
}

void address_space_clear(struct address_space *space)
{
    g_tree_destroy(space->mappings);
    g_hash_table_unref(space->by_handle);
}

static void drop(struct address_space *space, const struct mapping *mapping)
{
    if (address_space_of_handle(space, mapping->record.handle) == mapping)
        g_hash_table_remove(space->by_handle, KEY(mapping->record.handle));
    g_tree_remove(space->mappings, &mapping->range);
}

void address_space_map(struct address_space *space, const struct record_mapped *record)
{
    struct range range = range_of(record->address, record->size);
    if (range.start == range.end)
        return;
    for (const struct mapping *old; (old = g_tree_lookup(space->mappings, &range));)
        drop(space, old);
    struct mapping *mapping = g_new(struct mapping, 1);
    *mapping = (struct mapping){range, *record};
    g_tree_insert(space->mappings, &mapping->range, mapping);
    if (record->handle && !record->internal)
        g_hash_table_insert(space->by_handle, KEY(record->handle), mapping);
}

void address_space_unmap(struct address_space *space, const struct record_unmapped *record)
{
    // A preamble can tell of the next mapping before the frame that ends this one.
    const struct mapping *mapping = address_space_at(space, record->address);
    if (mapping && mapping->record.time <= record->time)
        drop(space, mapping);
}

const struct mapping *address_space_at(const struct address_space *space, uint64_t address)
{
    struct range byte = range_of(address, 1);
    return g_tree_lookup(space->mappings, &byte);
}

const struct mapping *address_space_of_handle(const struct address_space *space, int64_t handle)
{
    return g_hash_table_lookup(space->by_handle, KEY(handle));
}

static bool is_segment(const struct mapping *mapping)
{
    return mapping && mapping->record.kind >= MEMORY_MAPPED;
}

struct backing address_space_behind(const struct address_space *space, struct range buffer)
{
    struct backing backing = {.first = address_space_at(space, buffer.start), .shareable = true};
    for (const struct mapping *mapping = backing.first; mapping;) {
        backing.whole = (struct range){backing.first->range.start, mapping->range.end};
        backing.segments++;
        backing.shareable &= mapping->record.kind == MEMORY_SHAREABLE;
        backing.identity = hash_mix(backing.identity, mapping->record.backing);
        backing.complete = mapping->range.end >= buffer.end;
        // Plain allocations that adjoin do so by chance.
        if (backing.complete || !is_segment(mapping) ||
            !is_segment(mapping = address_space_at(space, mapping->range.end)))
            break;
    }
    backing.shareable &= backing.complete;
    return backing;
}
