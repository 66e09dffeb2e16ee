// A record as both the tracer and the analyzers hold it in memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/format/record_table.h"
#include "tracer/format/vocabulary.h"

enum {
    RECORD_MAX_FIELDS = 32,
    RECORD_MAX_TEXT = 3072, // so that any record fits one ring block
    RECORD_TYPE_LIMIT = 256,
};

enum field_kind {
    FIELD_PLAIN,
    FIELD_HEX,   // an address or hash
    FIELD_KEY,   // chooses which earlier value the DELTA fields after it count from
    FIELD_DELTA, // a counter
    FIELD_TICKS, // a time: cycle counts in a ring, nanoseconds everywhere else
    FIELD_NANOS, // a time in nanoseconds, or 0
    FIELD_KIND_COUNT,
};

// How long later records depend on this one. Under COMM and CAPTURE, field 1 names the owner.
enum record_scope {
    SCOPE_EVENT,
    SCOPE_PROCESS,
    SCOPE_COMM,
    SCOPE_CAPTURE,
    SCOPE_MAPPING, // until its address is unmapped
};

#define RECORD_CONSTANT(number, constant, ...) RECORD_##constant = number,
enum record_type {
    RECORD_TABLE(RECORD_CONSTANT)
};

#define RECORD_FIELD(name, kind) int64_t name;
#define RECORD_STRUCT(number, constant, name, scope, fields, meaning)                              \
    struct record_##name {                                                                         \
        int64_t time;                                                                              \
        fields(RECORD_FIELD)                                                                       \
    };                                                                                             \
    enum {                                                                                         \
        record_##name##_type = number                                                              \
    };
RECORD_TABLE(RECORD_STRUCT)

#define RECORD_MEMBER(number, constant, name, ...) struct record_##name name;
struct record {
    unsigned type;
    unsigned text_size;
    const char *text; // not terminated
    union {
        int64_t field[RECORD_MAX_FIELDS];
        int64_t time;
        RECORD_TABLE(RECORD_MEMBER)
    };
};

#define RECORD(name, ...) ((struct record){.type = record_##name##_type, .name = {__VA_ARGS__}})

struct record_layout {
    const char *name;
    const char *meaning;
    enum record_scope scope;
    unsigned field_count;
    const char *const *field_names;
    const uint8_t *field_kinds;
};

// NULL for a type that this build does not know.
const struct record_layout *record_layout(unsigned type);
