// Reads the call frame information in .eh_frame, for the three registers that a stack trace needs.
// libgcc's unwinder can only start from its own thread, takes locks, and faults on a damaged stack.
#pragma once

#include "tracer/stacks/peek.h"

// DWARF's numbers for them.
#if defined(__x86_64__)
enum {
    CFI_FP = 6,
    CFI_SP = 7,
    CFI_RETURN = 16,
};
#else
enum {
    CFI_FP = 29,
    CFI_RETURN = 30,
    CFI_SP = 31,
};
#endif

enum {
    CFI_UNCHANGED = -1,
    CFI_UNKNOWN = -2,
    CFI_FRAME = -3, // the canonical frame address: the caller's stack pointer
};

// A register plus an offset, or the word stored there.
struct cfi_rule {
    int base; // a register's number, or one of the above
    bool is_stored;
    int64_t offset;
};

// How to get the caller's registers, at one instruction.
struct cfi_row {
    struct cfi_rule frame, fp, return_address;
    uintptr_t frame_based_at; // the instruction from which `frame` has had its base
    bool is_signal_frame;
};

// `index` is the .eh_frame_hdr of the object that holds `pc`.
bool cfi_find_row(struct peek *peek, uintptr_t index, uintptr_t pc, struct cfi_row *row);
