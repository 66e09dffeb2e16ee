#include "tracer/format/ring.h"

#include <string.h>

#define SERIAL_MASK (UINT64_MAX >> RING_SERIAL_SHIFT)

static uint64_t next_block(uint64_t position)
{
    return (position / RING_BLOCK_WORDS + 1) * RING_BLOCK_WORDS;
}

// The writer may already be in the block after its head's.
static uint64_t oldest_intact(const struct ring *ring)
{
    uint64_t reach = next_block(atomic_load_explicit(&ring->state->head, memory_order_relaxed)) +
                     RING_BLOCK_WORDS;
    return reach > ring->capacity ? reach - ring->capacity : 0;
}

static bool unpack(struct ring_reader *reader, unsigned type, size_t body_words)
{
    const struct record_layout *layout = record_layout(type);
    if (!layout || body_words < layout->field_count)
        return false;
    struct record *record = &reader->record;
    size_t text_room = 8 * (body_words - layout->field_count);
    record->type = type;
    memcpy(record->field, reader->body, 8 * layout->field_count);
    record->text = (const char *)(reader->body + layout->field_count);
    record->text_size =
        text_room ? strnlen(record->text, text_room < RECORD_MAX_TEXT ? text_room : RECORD_MAX_TEXT)
                  : 0;
    return true;
}

static bool load(struct ring_reader *reader)
{
    const struct ring *ring = &reader->ring;
    struct ring_cursor *cursor = &reader->cursor;
    while (cursor->position < reader->limit) {
        _Atomic uint64_t *at = &ring->words[cursor->position & (ring->capacity - 1)];
        uint64_t tag = atomic_load_explicit(at, memory_order_relaxed);
        size_t body_words = tag >> 8 & 0xffff;
        bool is_record =
            tag && cursor->position % RING_BLOCK_WORDS + 1 + body_words < RING_BLOCK_WORDS;
        for (size_t i = 0; is_record && i < body_words; i++)
            reader->body[i] = atomic_load_explicit(at + 1 + i, memory_order_relaxed);
        // The copy counts only if, after it, the writer has still not come round to it.
        atomic_thread_fence(memory_order_acquire);
        uint64_t oldest = oldest_intact(ring);
        if (cursor->position < oldest) {
            cursor->position = oldest;
        } else if (!is_record) {
            cursor->position = next_block(cursor->position);
        } else {
            uint64_t missed = ((tag >> RING_SERIAL_SHIFT) - cursor->serial) & SERIAL_MASK;
            reader->lost += missed;
            cursor->serial += missed;
            reader->record_words = 1 + body_words;
            if (unpack(reader, tag & 0xff, body_words))
                return true;
            cursor->position += reader->record_words;
        }
    }
    return false;
}

void ring_reader_begin(struct ring_reader *reader)
{
    reader->limit = atomic_load_explicit(&reader->ring.state->head, memory_order_acquire);
}

struct ring_reader *ring_readers_peek(struct ring_reader *readers, size_t count)
{
    struct ring_reader *earliest = NULL;
    for (struct ring_reader *reader = readers; reader < readers + count; reader++) {
        if (!reader->loaded && reader->cursor.position < reader->limit)
            reader->loaded = load(reader);
        if (reader->loaded && (!earliest || reader->record.time < earliest->record.time))
            earliest = reader;
    }
    return earliest;
}

struct record *ring_readers_next(struct ring_reader *readers, size_t count)
{
    struct ring_reader *earliest = ring_readers_peek(readers, count);
    if (!earliest)
        return NULL;
    earliest->loaded = false;
    earliest->cursor.position += earliest->record_words;
    earliest->cursor.serial++;
    return &earliest->record;
}
