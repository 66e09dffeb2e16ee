#include "analyzers/render/events.h"

#include <inttypes.h>
#include <jansson.h>

// As text, since JSON readers round numbers past 53 bits.
static json_t *hex(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

static json_t *event_json(const struct process *process, const struct record *record)
{
    const struct record_layout *layout = record_layout(record->type);
    json_t *event =
        json_pack("{ss so}", "type", layout->name, "process", hex(process->source->process));
    for (unsigned i = 0; i < layout->field_count; i++)
        json_object_set_new(event, layout->field_names[i],
                            layout->field_kinds[i] == FIELD_HEX ? hex(record->field[i])
                                                                : json_integer(record->field[i]));
    if (record->text_size) {
        g_autofree char *text = record_dup_text(record);
        json_object_set_new(event, "text", json_string(text));
    }
    if (record->type == RECORD_CALL || record->type == RECORD_CAPTURED_CALL) {
        const struct function *function =
            g_hash_table_lookup(process->functions, KEY(record->call.function));
        if (function)
            json_object_set_new(event, "name", json_string(function->name));
    }
    return event;
}

void render_events(const struct process *process, FILE *out)
{
    struct source_reader *reader = source_open(process->source, false);
    for (const struct record *record; !ferror(out) && (record = source_next(reader));) {
        json_t *event = event_json(process, record);
        json_dumpf(event, out, JSON_COMPACT | JSON_ENSURE_ASCII);
        fputc('\n', out);
        json_decref(event);
    }
    source_close(reader);
}
