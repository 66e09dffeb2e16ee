#include "tracer/retention.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    CAPTURE_LIMIT = 3 << 20, // lower, so that captures cannot crowd out communicators
    TOTAL_LIMIT = 4 << 20,
};

struct retained {
    struct retained *next;
    unsigned type;
    unsigned text_size;
    int64_t field[]; // then the text
};

static size_t field_bytes(unsigned type)
{
    return record_layout(type)->field_count * sizeof(int64_t);
}

static size_t retained_size(unsigned type, unsigned text_size)
{
    return sizeof(struct retained) + field_bytes(type) + text_size;
}

static void retire(struct retention *retention, const struct record_retire *owner)
{
    retention->last = NULL;
    for (struct retained **link = &retention->first; *link;) {
        struct retained *kept = *link;
        if (record_layout(kept->type)->scope == owner->scope && kept->field[1] == owner->id) {
            *link = kept->next;
            retention->bytes -= retained_size(kept->type, kept->text_size);
            free(kept);
        } else {
            retention->last = kept;
            link = &kept->next;
        }
    }
}

static int by_address(const void *left, const void *right)
{
    const struct record_mapped *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void drop_mapping(struct retention *retention, int64_t address)
{
    struct record_mapped key = {.address = address};
    struct record_mapped **found = tfind(&key, &retention->mappings, by_address);
    struct record_mapped *kept = found ? *found : NULL;
    if (kept)
        tdelete(kept, &retention->mappings, by_address);
    free(kept);
}

// The ledger of memory bounds how many there are.
static bool keep_mapping(struct retention *retention, const struct record_mapped *mapping)
{
    drop_mapping(retention, mapping->address);
    struct record_mapped *kept = malloc(sizeof *kept);
    if (kept && tsearch(memcpy(kept, mapping, sizeof *kept), &retention->mappings, by_address))
        return true;
    free(kept);
    return false;
}

bool retention_observe(struct retention *retention, const struct record *record)
{
    if (record->type == RECORD_MAPPED)
        return record->mapped.internal || keep_mapping(retention, &record->mapped);
    if (record->type == RECORD_UNMAPPED)
        drop_mapping(retention, record->unmapped.address);
    if (record->type == RECORD_RETIRE)
        retire(retention, &record->retire);
    enum record_scope scope = record_layout(record->type)->scope;
    if (scope == SCOPE_EVENT)
        return true;
    size_t size = retained_size(record->type, record->text_size);
    size_t limit = scope == SCOPE_CAPTURE ? CAPTURE_LIMIT : TOTAL_LIMIT;
    struct retained *kept = retention->bytes + size <= limit ? malloc(size) : NULL;
    if (!kept)
        return false;
    *kept = (struct retained){.type = record->type, .text_size = record->text_size};
    char *text = mempcpy(kept->field, record->field, field_bytes(record->type));
    if (record->text_size)
        memcpy(text, record->text, record->text_size);
    *(retention->last ? &retention->last->next : &retention->first) = kept;
    retention->last = kept;
    retention->bytes += size;
    return true;
}

// twalk passes no context.
static void (*mapping_visitor)(const struct record *);

static void visit_mapping(const void *node, VISIT order, int depth)
{
    (void)depth;
    if (order == postorder || order == leaf)
        mapping_visitor(&(struct record){.type = RECORD_MAPPED,
                                         .mapped = **(struct record_mapped *const *)node});
}

void retention_each(const struct retention *retention, void (*visit)(const struct record *))
{
    mapping_visitor = visit;
    twalk(retention->mappings, visit_mapping);
    for (const struct retained *kept = retention->first; kept; kept = kept->next) {
        size_t size = field_bytes(kept->type);
        struct record record = {.type = kept->type,
                                .text_size = kept->text_size,
                                .text = (const char *)kept->field + size};
        memcpy(record.field, kept->field, size);
        visit(&record);
    }
}
