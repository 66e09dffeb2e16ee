// Call sites. Unwinding every call is too slow, so a stack is taken when a signature is first
// used and now and then afterwards. Other calls get that signature's last stack, as inferred.
// A call from Python gets its Python stack instead, which is cheap enough to tell on every call.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/record.h"
#include "tracer/stacks/python_sites.h"

enum {
    SITE_CACHE_SIZE = 512,
    MAX_CALL_SITES = 2048,
    MAX_MEMORY_SITES = 512,
    MAX_SITES = MAX_CALL_SITES + MAX_MEMORY_SITES, // Python sites' ids come after these
    FIRST_MEMORY_FUNCTION = 0x1000,                // from here, calls free or unmap memory
};

// The hashes of the stacks seen so far, in order.
struct site_table {
    unsigned count;
    unsigned memory_count;
    uint64_t hashes[MAX_SITES];
};

// True until the first call has shown otherwise.
extern atomic_bool sites_may_be_python;

// One per thread.
struct site_cache {
    int64_t unwind_debt; // the time, in ticks, up to which the budget for unwinding is spent
    int64_t next_sample;
    struct {
        uint32_t signature;
        uint32_t site;
    } entries[SITE_CACHE_SIZE];
};

void sites_unwind(struct site_cache *cache, uint64_t signature, struct record_call *call);
// The site of the stack that the call is made from now, whatever it costs.
unsigned sites_take_native(const struct record_call *call);
// The stack's number, from 1, or 0 if calls of that kind have used their quota. The caller locks.
unsigned sites_intern(struct site_table *table, uint64_t hash, const struct record_call *call,
                      bool *is_new);
// Appends the build id among the ELF notes, if there is one, and returns the new end.
char *sites_append_build_id(char *text, const char *notes, size_t size);
void sites_forget_after_fork(void);

static inline bool sites_is_for_memory(const struct record_call *call)
{
    return call->function >= FIRST_MEMORY_FUNCTION;
}

// Fills in the call's site, and whether it was inferred.
static inline void sites_assign(struct site_cache *cache, struct record_call *call)
{
    if (atomic_load_explicit(&sites_may_be_python, memory_order_relaxed) &&
        python_sites_assign(call))
        return;
    uint64_t signature = ((uint64_t)call->caller + ((uint64_t)call->function << 48)) ^
                         (uint64_t)call->count * 0xff51afd7ed558ccdU ^ (uint64_t)call->comm << 32 ^
                         (uint64_t)call->datatype << 56 ^ (uint64_t)call->reduction << 60;
    signature = (signature ^ signature >> 32) * 0x9e3779b97f4a7c15U;
    unsigned slot = (signature >> 32) % SITE_CACHE_SIZE;
    bool known = cache->entries[slot].signature == (uint32_t)(signature >> 32);
    call->site = known ? cache->entries[slot].site : 0;
    call->inferred = known;
    if (__builtin_expect(call->time >= (known ? cache->next_sample : cache->unwind_debt), 0))
        sites_unwind(cache, signature, call);
}
