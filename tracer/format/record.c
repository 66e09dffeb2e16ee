#include "tracer/format/record.h"

#define NAME_OF(name, kind) #name,
#define KIND_OF(name, kind) FIELD_##kind,
#define LAYOUT(number, constant, type, lifetime, fields, text)                                     \
    [number] = {                                                                                   \
        .name = #type,                                                                             \
        .meaning = text,                                                                           \
        .scope = SCOPE_##lifetime,                                                                 \
        .field_count = sizeof(struct record_##type) / sizeof(int64_t),                             \
        .field_names = (const char *const[]){"time", fields(NAME_OF)},                             \
        .field_kinds = (const uint8_t[]){FIELD_TICKS, fields(KIND_OF)},                            \
    },

static const struct record_layout layouts[] = {RECORD_TABLE(LAYOUT)};

const struct record_layout *record_layout(unsigned type)
{
    bool known = type < sizeof layouts / sizeof *layouts && layouts[type].name;
    return known ? &layouts[type] : NULL;
}
