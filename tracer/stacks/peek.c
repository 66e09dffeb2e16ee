#include "tracer/stacks/peek.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void peek_forget(struct peek *peek)
{
    // Not the pid: the main thread may have ended, and taken its view of memory with it.
    peek->reader = syscall(SYS_gettid);
    memset(peek->tags, 0, sizeof peek->tags);
}

static const uint8_t *line_at(struct peek *peek, uintptr_t start)
{
    unsigned slot = start / PEEK_LINE_BYTES % PEEK_LINES;
    if (!start)
        return NULL;
    if (peek->tags[slot] != start) {
        struct iovec to = {peek->lines[slot], PEEK_LINE_BYTES};
        struct iovec from = {(void *)start, PEEK_LINE_BYTES};
        long size = syscall(SYS_process_vm_readv, peek->reader, &to, 1UL, &from, 1UL, 0UL);
        peek->tags[slot] = size == PEEK_LINE_BYTES ? start : 0;
    }
    return peek->tags[slot] ? peek->lines[slot] : NULL;
}

bool peek_bytes(struct peek *peek, uintptr_t address, void *out, size_t size)
{
    while (size > 0) {
        size_t offset = address % PEEK_LINE_BYTES;
        size_t part = size < PEEK_LINE_BYTES - offset ? size : PEEK_LINE_BYTES - offset;
        const uint8_t *line = line_at(peek, address - offset);
        if (!line)
            return false;
        out = mempcpy(out, line + offset, part);
        address += part;
        size -= part;
    }
    return true;
}

uint64_t peek_number(struct peek *peek, uintptr_t address, size_t size)
{
    uint64_t number = 0;
    return peek_bytes(peek, address, &number, size) ? number : 0;
}

void peek_string(struct peek *peek, uintptr_t address, char *text, size_t capacity)
{
    size_t size = 0;
    while (size + 1 < capacity && (text[size] = (char)peek_number(peek, address + size, 1)))
        size++;
    text[size] = '\0';
}

uint64_t peek_next(struct peek_cursor *cursor, size_t size)
{
    uint64_t number = 0;
    cursor->failed = !peek_has_more(cursor) || !peek_bytes(cursor->peek, cursor->at, &number, size);
    cursor->at += size;
    return cursor->failed ? 0 : number;
}
