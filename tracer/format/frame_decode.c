#include <endian.h>
#include <string.h>

#include "tracer/format/frame.h"

void frame_decoder_start(struct frame_decoder *decoder, const uint8_t *raw, size_t size)
{
    *decoder = (struct frame_decoder){.raw = raw, .malformed = true};
    uint32_t shape_size;
    if (size < sizeof shape_size)
        return;
    memcpy(&shape_size, raw, sizeof shape_size);
    shape_size = le32toh(shape_size);
    if (shape_size > size - sizeof shape_size)
        return;
    const uint8_t *shape = raw + sizeof shape_size;
    decoder->shape = (struct frame_stream){shape, shape + shape_size};
    decoder->times = (struct frame_stream){shape + shape_size, raw + size};
    decoder->malformed = false;
}

static const uint8_t *take_bytes(struct frame_decoder *decoder, uint64_t size)
{
    const uint8_t *bytes = decoder->shape.at;
    if (size > (uint64_t)(decoder->shape.end - bytes)) {
        decoder->malformed = true;
        return NULL;
    }
    decoder->shape.at += size;
    return bytes;
}

static uint64_t take_number(struct frame_decoder *decoder, struct frame_stream *stream)
{
    uint64_t zigzag = 0;
    for (unsigned shift = 0; shift < 64 && stream->at < stream->end; shift += 7) {
        uint8_t byte = *stream->at++;
        zigzag |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return zigzag >> 1 ^ (0 - (zigzag & 1));
    }
    decoder->malformed = true;
    return 0;
}

// A count, then one kind per field.
static const uint8_t *take_layout(struct frame_decoder *decoder, unsigned type)
{
    if (!decoder->layout_at[type]) {
        const uint8_t *count = take_bytes(decoder, 1);
        if (!count || !take_bytes(decoder, *count))
            return NULL;
        decoder->layout_at[type] = count - decoder->raw;
    }
    return decoder->raw + decoder->layout_at[type];
}

static uint64_t take_time(struct frame_decoder *decoder, uint64_t *previous)
{
    *previous += take_number(decoder, &decoder->times);
    // Bounded, so that readers can subtract and add times without overflow.
    if (*previous >> 62)
        decoder->malformed = true;
    return *previous;
}

static void take_fields(struct frame_decoder *decoder, const uint8_t *layout, struct record *record)
{
    struct frame_history *history = &decoder->history;
    uint64_t context = frame_context_mix(0, record->type);
    for (unsigned i = 0; i < layout[0]; i++) {
        unsigned kind = layout[1 + i];
        uint64_t value = 0;
        if (kind == FIELD_TICKS) {
            value = take_time(decoder, &history->host_time);
        } else {
            value = take_number(decoder, &decoder->shape);
            if (kind == FIELD_NANOS && value)
                value = take_time(decoder, &history->gpu_time);
            else if (kind == FIELD_DELTA)
                value = *frame_counter(history, context, i) += value;
            else if (kind == FIELD_KEY)
                context = frame_context_mix(context, value);
        }
        if (i < RECORD_MAX_FIELDS)
            record->field[i] = (int64_t)value;
    }
}

// Fields that a later version added are ignored, and those that an earlier one lacked are 0.
static bool fit_to_known_layout(const struct record_layout *known, const uint8_t *layout,
                                struct record *record)
{
    for (unsigned i = 0; i < known->field_count; i++) {
        if (i >= layout[0])
            record->field[i] = 0;
        else if (layout[1 + i] != known->field_kinds[i])
            return false;
    }
    return true;
}

bool frame_decoder_next(struct frame_decoder *decoder, struct record *record)
{
    while (!decoder->malformed && decoder->shape.at < decoder->shape.end) {
        record->type = *decoder->shape.at++;
        const uint8_t *layout = take_layout(decoder, record->type);
        if (!layout)
            break;
        take_fields(decoder, layout, record);
        uint64_t text_size = take_number(decoder, &decoder->shape);
        record->text = (const char *)take_bytes(decoder, text_size);
        record->text_size = text_size < RECORD_MAX_TEXT ? text_size : RECORD_MAX_TEXT;
        const struct record_layout *known = record_layout(record->type);
        if (!known || decoder->malformed)
            continue;
        if (fit_to_known_layout(known, layout, record))
            return true;
        decoder->malformed = true;
    }
    return false;
}
