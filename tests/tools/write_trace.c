// The inverse of `laggard dump`: writes JSON Lines from standard input as segments in a folder.
// Tests use it to make synthetic traces, and to alter real ones.
#include <glib.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "tracer/format/frame.h"

enum {
    RECORDS_PER_FRAME = 200
};

static struct frame_encoder *encoder;
static FILE *segment;
static uint64_t process, sequence;
static int64_t latest;

static uint64_t number_of(const json_t *value)
{
    return json_is_string(value) ? g_ascii_strtoull(json_string_value(value), NULL, 16)
                                 : (uint64_t)json_integer_value(value);
}

static void cut_frame(void)
{
    static uint8_t frame[FRAME_MAX_SIZE];
    if (encoder->header.record_count == 0)
        return;
    encoder->header.process = process;
    encoder->header.sequence = sequence++;
    encoder->header.complete_until = latest;
    fwrite(frame, 1, frame_encoder_finish(encoder, frame), segment);
}

static void close_segment(void)
{
    cut_frame();
    if (segment && fclose(segment) != 0)
        g_error("cannot write a segment");
}

static void add(const json_t *event, const char *folder)
{
    struct record record = {0};
    const char *type = json_string_value(json_object_get(event, "type"));
    while (!record_layout(record.type) || strcmp(record_layout(record.type)->name, type) != 0)
        if (++record.type == RECORD_TYPE_LIMIT)
            g_error("unknown type %s", type);
    const struct record_layout *layout = record_layout(record.type);
    for (unsigned i = 0; i < layout->field_count; i++)
        record.field[i] = (int64_t)number_of(json_object_get(event, layout->field_names[i]));
    record.text = json_string_value(json_object_get(event, "text"));
    record.text_size = MIN(json_string_length(json_object_get(event, "text")), RECORD_MAX_TEXT);

    if (!segment || number_of(json_object_get(event, "process")) != process) {
        close_segment();
        process = number_of(json_object_get(event, "process"));
        sequence = latest = 0;
        g_autofree char *path =
            g_strdup_printf("%s/%" G_GINT64_MODIFIER "x" SEGMENT_SUFFIX, folder, process);
        if (!(segment = fopen(path, "we")))
            g_error("cannot create %s", path);
    }
    latest = MAX(latest, record.time);
    frame_encoder_add(encoder, &record);
    if (encoder->header.record_count == RECORDS_PER_FRAME || frame_encoder_is_full(encoder))
        cut_frame();
}

int main(int count, char **words)
{
    if (count != 2 || g_mkdir_with_parents(words[1], 0700) != 0) {
        fputs("usage: write-trace DIR < events.jsonl\n", stderr);
        return 2;
    }
    encoder = frame_encoder_new();
    g_autofree char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        json_t *event = json_loads(line, 0, NULL);
        if (!event)
            g_error("not JSON: %s", line);
        add(event, words[1]);
        json_decref(event);
    }
    close_segment();
    frame_encoder_free(encoder);
    return !feof(stdin);
}
