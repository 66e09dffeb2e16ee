// Reads of this process's memory that cannot fault, since the kernel makes them. They take no lock
// and allocate nothing. What was read is cached until peek_forget.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PEEK_LINES = 64,
    PEEK_LINE_BYTES = 256, // divides a page, so that a line is readable whole or not at all
};

struct peek {
    long reader; // a live thread of this process
    uintptr_t tags[PEEK_LINES];
    uint8_t lines[PEEK_LINES][PEEK_LINE_BYTES];
};

// Also prepares a new one, for the calling thread.
void peek_forget(struct peek *peek);
bool peek_bytes(struct peek *peek, uintptr_t address, void *out, size_t size);
// An unsigned number of up to 8 bytes, or 0 if it cannot be read.
uint64_t peek_number(struct peek *peek, uintptr_t address, size_t size);
void peek_string(struct peek *peek, uintptr_t address, char *text, size_t capacity);

static inline uintptr_t peek_word(struct peek *peek, uintptr_t address)
{
    return peek_number(peek, address, sizeof(uintptr_t));
}

// Reads in order. Past its end, or after a failure, it gives zeros.
struct peek_cursor {
    struct peek *peek;
    uintptr_t at, end;
    bool failed;
};

uint64_t peek_next(struct peek_cursor *cursor, size_t size);

static inline bool peek_has_more(const struct peek_cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}
