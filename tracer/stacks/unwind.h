// Walks a thread's native stack from another thread. For the watching thread alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

enum {
    UNWIND_MAX_FRAMES = 64
};

// 0 where one is unknown.
struct registers {
    uintptr_t pc, sp, fp, link;
};

struct native_stack {
    unsigned count;
    bool was_in_our_handler; // whose frames are left out
    struct native_frame {
        uintptr_t address;
        bool is_exact; // the instruction's own, and not a return address
    } frames[UNWIND_MAX_FRAMES];
};

// Before each round of stacks, since code may have been loaded or unloaded.
void unwind_prepare(void);
struct registers unwind_registers_of(const ucontext_t *context);
void unwind(struct registers registers, struct native_stack *stack);
