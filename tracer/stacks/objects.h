// The loaded objects, read from the loader's list without its lock, which a crashed or stuck thread
// may hold. For the watching thread alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct object {
    uintptr_t base;
    uintptr_t path; // its address
    bool examined;
    uintptr_t start, end;
    uintptr_t headers;
    unsigned header_count;
    uintptr_t unwind_index; // .eh_frame_hdr, or 0
};

void objects_refresh(void);
// NULL if the address is in none.
const struct object *objects_find(uintptr_t address);
// Records the module that holds the address, once.
void objects_define(uintptr_t address);
void objects_forget_after_fork(void);
