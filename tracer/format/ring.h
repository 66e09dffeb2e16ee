// A ring of 64-bit words with one writer, which overwrites its oldest records. It can be read
// while it is written, and after the writer is killed at any instruction.
#pragma once

#include <stdatomic.h>

#include "tracer/format/record.h"

enum {
    // No record crosses a block, so an overtaken reader resumes at the next one.
    RING_BLOCK_WORDS = 512,
    RING_SERIAL_SHIFT = 24,
};

// One per cache line, so that threads do not share one.
struct ring_state {
    _Alignas(64) _Atomic uint64_t head; // words ever committed
    uint64_t serial;                    // records ever written
    uint64_t offset;                    // of the words, in bytes from the start of the spool
    uint64_t capacity;                  // in words; a power of two
};

struct ring {
    struct ring_state *state;
    _Atomic uint64_t *words;
    uint64_t capacity;
};

// A record is a tag (serial, word count, type), its fields, then its text padded with zeros.
static inline __attribute__((always_inline)) void
ring_append(const struct ring *ring, unsigned type, const void *body, unsigned body_words)
{
    uint64_t head = atomic_load_explicit(&ring->state->head, memory_order_relaxed);
    uint64_t mask = ring->capacity - 1;
    uint64_t room = RING_BLOCK_WORDS - head % RING_BLOCK_WORDS;
    if (__builtin_expect(room <= body_words + 1, 0)) {
        atomic_store_explicit(&ring->words[head & mask], 0, memory_order_relaxed);
        head += room;
        // A reader that sees a word of the new block must also see a head in the block before.
        atomic_thread_fence(memory_order_release);
    }
    _Atomic uint64_t *at = &ring->words[head & mask];
    uint64_t tag = ring->state->serial++ << RING_SERIAL_SHIFT | body_words << 8 | type;
    atomic_store_explicit(at, tag, memory_order_relaxed);
#pragma GCC unroll 20
    for (unsigned i = 0; i < body_words; i++) {
        uint64_t word;
        __builtin_memcpy(&word, (const char *)body + 8 * i, 8);
        atomic_store_explicit(at + 1 + i, word, memory_order_relaxed);
    }
    // The commit: whoever sees the new head sees the whole record.
    atomic_store_explicit(&ring->state->head, head + 1 + body_words, memory_order_release);
}

struct ring_cursor {
    uint64_t position;
    uint64_t serial; // of the next record expected
};

struct ring_reader {
    struct ring ring;
    struct ring_cursor cursor;
    uint64_t limit; // the head, when this pass began
    uint64_t lost;
    bool loaded; // `record` is the one at the cursor
    uint64_t record_words;
    struct record record;
    uint64_t body[RING_BLOCK_WORDS];
};

// Fixes how far the pass that begins now will read.
void ring_reader_begin(struct ring_reader *reader);
// The reader that holds the earliest unread record, or NULL.
struct ring_reader *ring_readers_peek(struct ring_reader *readers, size_t count);
// Takes that record, which is valid until the next call.
struct record *ring_readers_next(struct ring_reader *readers, size_t count);
