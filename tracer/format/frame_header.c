#include <string.h>

#include "tracer/format/frame.h"
#include "tracer/format/hash.h"

enum {
    CHECKED_SIZE = FRAME_HEADER_SIZE - 4
};

static void put(uint8_t **at, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        *(*at)++ = (uint8_t)(value >> 8 * i);
}

static uint64_t take(const uint8_t **at, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)(*(*at)++) << 8 * i;
    return value;
}

void frame_header_write(const struct frame_header *header, uint8_t bytes[FRAME_HEADER_SIZE])
{
    memcpy(bytes, FRAME_MAGIC, FRAME_MAGIC_SIZE); // NOLINT(bugprone-not-null-terminated-result)
    uint8_t *at = bytes + FRAME_MAGIC_SIZE;
    put(&at, header->version, 2);
    put(&at, header->flags, 2);
    put(&at, header->payload_size, 4);
    put(&at, header->record_count, 4);
    put(&at, header->process, 8);
    put(&at, header->sequence, 8);
    put(&at, header->first_time, 8);
    put(&at, header->complete_until, 8);
    put(&at, hash_bytes(bytes, CHECKED_SIZE), 4);
}

bool frame_header_read(struct frame_header *header, const uint8_t bytes[FRAME_HEADER_SIZE])
{
    if (memcmp(bytes, FRAME_MAGIC, FRAME_MAGIC_SIZE) != 0)
        return false;
    const uint8_t *at = bytes + FRAME_MAGIC_SIZE;
    header->version = take(&at, 2);
    header->flags = take(&at, 2);
    header->payload_size = take(&at, 4);
    header->record_count = take(&at, 4);
    header->process = take(&at, 8);
    header->sequence = take(&at, 8);
    header->first_time = (int64_t)take(&at, 8);
    header->complete_until = (int64_t)take(&at, 8);
    return take(&at, 4) == (uint32_t)hash_bytes(bytes, CHECKED_SIZE);
}
