#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/format/frame.h"

enum {
    SHAPE_OFFSET = 4,
    TIMES_OFFSET = SHAPE_OFFSET + FRAME_STREAM_SIZE,
    HEADROOM = 16 << 10, // the largest record, then the cursors and losses that close a frame
};

struct frame_encoder *frame_encoder_new(void)
{
    struct frame_encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder || !(encoder->zstd = ZSTD_createCCtx())) {
        free(encoder);
        return NULL;
    }
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, 1);
    return encoder;
}

void frame_encoder_free(struct frame_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->zstd);
    free(encoder);
}

bool frame_encoder_is_full(const struct frame_encoder *encoder)
{
    return encoder->shape_size > FRAME_STREAM_SIZE - HEADROOM ||
           encoder->times_size > FRAME_STREAM_SIZE - HEADROOM;
}

static uint8_t *put_number(uint8_t *at, uint64_t value)
{
    uint64_t zigzag = value << 1 ^ (0 - (value >> 63));
    for (; zigzag >= 0x80; zigzag >>= 7)
        *at++ = (uint8_t)(zigzag | 0x80);
    *at++ = (uint8_t)zigzag;
    return at;
}

static uint8_t *put_change(uint8_t *at, uint64_t *previous, uint64_t value)
{
    at = put_number(at, value - *previous);
    *previous = value;
    return at;
}

void frame_encoder_add(struct frame_encoder *encoder, const struct record *record)
{
    const struct record_layout *layout = record_layout(record->type);
    struct frame_history *history = &encoder->history;
    uint8_t *shape = encoder->raw + SHAPE_OFFSET + encoder->shape_size;
    uint8_t *times = encoder->raw + TIMES_OFFSET + encoder->times_size;

    *shape++ = record->type;
    if (!encoder->described[record->type]) {
        encoder->described[record->type] = true;
        *shape++ = layout->field_count;
        shape = mempcpy(shape, layout->field_kinds, layout->field_count);
    }
    uint64_t context = frame_context_mix(0, record->type);
    for (unsigned i = 0; i < layout->field_count; i++) {
        uint64_t value = record->field[i];
        switch (layout->field_kinds[i]) {
        case FIELD_DELTA:
            shape = put_change(shape, frame_counter(history, context, i), value);
            break;
        case FIELD_TICKS:
            times = put_change(times, &history->host_time, value);
            break;
        case FIELD_NANOS:
            shape = put_number(shape, value != 0);
            if (value)
                times = put_change(times, &history->gpu_time, value);
            break;
        case FIELD_KEY:
            context = frame_context_mix(context, value);
            // fall through
        default:
            shape = put_number(shape, value);
        }
    }
    shape = put_number(shape, record->text_size);
    if (record->text_size)
        shape = mempcpy(shape, record->text, record->text_size);

    encoder->shape_size = shape - (encoder->raw + SHAPE_OFFSET);
    encoder->times_size = times - (encoder->raw + TIMES_OFFSET);
    if (encoder->header.record_count++ == 0)
        encoder->header.first_time = record->time;
    if (layout->scope == SCOPE_PROCESS || layout->scope == SCOPE_COMM)
        encoder->header.flags |= FRAME_DEFINES;
}

size_t frame_encoder_finish(struct frame_encoder *encoder, uint8_t out[FRAME_MAX_SIZE])
{
    uint32_t shape_size = htole32(encoder->shape_size);
    memcpy(encoder->raw, &shape_size, sizeof shape_size);
    size_t times_at = SHAPE_OFFSET + encoder->shape_size;
    memmove(encoder->raw + times_at, encoder->raw + TIMES_OFFSET, encoder->times_size);
    size_t size =
        ZSTD_compress2(encoder->zstd, out + FRAME_HEADER_SIZE, FRAME_MAX_SIZE - FRAME_HEADER_SIZE,
                       encoder->raw, times_at + encoder->times_size);
    encoder->header.version = FORMAT_VERSION;
    encoder->header.payload_size = size;
    frame_header_write(&encoder->header, out);

    size_t state = offsetof(struct frame_encoder, header);
    memset((char *)encoder + state, 0, offsetof(struct frame_encoder, raw) - state);
    return ZSTD_isError(size) ? 0 : FRAME_HEADER_SIZE + size;
}
