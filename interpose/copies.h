// The real NCCL libraries in this process, and which of them a caller means.
#pragma once

#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

#include "interpose/nccl_table.h"

enum {
    MAX_COPIES = 4
};

struct nccl_copy {
    void *real[FUNCTION_COUNT]; // NULL where this version lacks the function
    ncclResult_t (*count)(ncclComm_t, int *);
    ncclResult_t (*user_rank)(ncclComm_t, int *);
    ncclResult_t (*device)(ncclComm_t, int *);
    const char *(*last_error)(ncclComm_t);
    int version;
    uintptr_t start, end;
    const char *path;
};

extern struct nccl_copy copies[MAX_COPIES];
extern const char *const function_names[FUNCTION_COUNT];

// The copy that a linked caller would have reached without Laggard, or NULL.
const struct nccl_copy *copies_for_caller(const void *address);
// The copy whose function is at `real`, or NULL if there are too many copies.
const struct nccl_copy *copies_for_function(void *real, enum nccl_function function);
bool copies_hold(const void *address);
void copies_unlock_after_fork(void);

static inline bool copy_holds(const struct nccl_copy *copy, const void *address)
{
    return (uintptr_t)address >= copy->start && (uintptr_t)address < copy->end;
}
