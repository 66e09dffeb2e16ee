// Call sites. Unwinding every call is too slow, so a stack is taken when a signature is first
// used and now and then afterwards. Other calls get that signature's last stack, as inferred.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/record.h"

enum {
    SITE_CACHE_SIZE = 512
};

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
void sites_forget_after_fork(void);

// Fills in the call's site, and whether it was inferred.
static inline void sites_assign(struct site_cache *cache, struct record_call *call)
{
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
