// A frame: a checksummed header, then records in one zstd frame. See docs/trace-format.md.
#pragma once

#include <zstd.h>

#include "tracer/format/record.h"

#define SEGMENT_SUFFIX ".lgt"
#define FRAME_MAGIC "\x5c\x2a\x4d\x18\x34\0\0\0LGRD" // a skippable frame, to zstd's own tools

enum {
    FORMAT_VERSION = 1,
    FRAME_MAGIC_SIZE = 12,
    FRAME_HEADER_SIZE = 60,
    FRAME_STREAM_SIZE = 256 << 10,
    FRAME_MAX_RAW = 4 + 2 * FRAME_STREAM_SIZE,
    FRAME_MAX_SIZE = FRAME_HEADER_SIZE + ZSTD_COMPRESSBOUND(FRAME_MAX_RAW),
    FRAME_PREDICTORS = 512,
};

enum frame_flag {
    FRAME_DEFINES = 1,  // has a record of process or communicator scope
    FRAME_PREAMBLE = 2, // repeats earlier definitions, and takes no sequence number
};

struct frame_header {
    uint16_t version;
    uint16_t flags;
    uint32_t payload_size;
    uint32_t record_count;
    uint64_t process;
    uint64_t sequence;
    int64_t first_time;
    int64_t complete_until;
};

void frame_header_write(const struct frame_header *header, uint8_t bytes[FRAME_HEADER_SIZE]);
bool frame_header_read(struct frame_header *header, const uint8_t bytes[FRAME_HEADER_SIZE]);

// What encoder and decoder both remember, so that counters and times are stored as differences.
struct frame_history {
    uint64_t counter[FRAME_PREDICTORS];
    uint64_t host_time;
    uint64_t gpu_time;
};

static inline uint64_t frame_context_mix(uint64_t context, uint64_t key)
{
    return (context ^ key) * 0x9e3779b97f4a7c15U;
}

static inline uint64_t *frame_counter(struct frame_history *history, uint64_t context,
                                      unsigned field)
{
    return &history->counter[((context >> 32) + field) % FRAME_PREDICTORS];
}

// Repeating values and noisy times go in separate streams, so zstd stores each signature once.
struct frame_encoder {
    ZSTD_CCtx *zstd;
    struct frame_header header;
    struct frame_history history;
    bool described[RECORD_TYPE_LIMIT];
    size_t shape_size;
    size_t times_size;
    uint8_t raw[FRAME_MAX_RAW];
};

struct frame_encoder *frame_encoder_new(void);
void frame_encoder_free(struct frame_encoder *encoder);
bool frame_encoder_is_full(const struct frame_encoder *encoder);
void frame_encoder_add(struct frame_encoder *encoder, const struct record *record);
// The caller has set the header's process, sequence and complete_until. Returns 0 on failure.
size_t frame_encoder_finish(struct frame_encoder *encoder, uint8_t out[FRAME_MAX_SIZE]);

struct frame_stream {
    const uint8_t *at;
    const uint8_t *end;
};

struct frame_decoder {
    struct frame_stream shape;
    struct frame_stream times;
    struct frame_history history;
    bool malformed;
    uint32_t layout_at[RECORD_TYPE_LIMIT]; // offset in raw, or 0 before the type's first use
    const uint8_t *raw;
};

// `raw` is the decompressed payload, and must outlive the records.
void frame_decoder_start(struct frame_decoder *decoder, const uint8_t *raw, size_t size);
// Skips unknown types. False at the end of the frame, or with `malformed` set.
bool frame_decoder_next(struct frame_decoder *decoder, struct record *record);
