// Rows of a table on the GPU, each lent to one owner at a time.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    SLOT_COUNT = 65536
};

struct slots {
    _Atomic uint32_t owners[SLOT_COUNT]; // 0 where free
    _Atomic uint64_t next;
};

// The first of `count` rows in a row, or -1.
int slots_claim(struct slots *slots, unsigned count, uint32_t owner);
void slots_release(struct slots *slots, uint32_t owner);
