#include "interpose/memory.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "interpose/calls.h"
#include "interpose/lifecycle.h"
#include "tracer/background.h"
#include "tracer/format/hash.h"
#include "tracer/gpu/driver.h"
#include "tracer/sites.h"

enum {
    MAX_MAPPINGS = 32768,
    BACKINGS = 4096,
};

struct mapping {
    struct record_mapped record;
    int64_t serial;
    CUdevice device;
    struct mapping *next, **link;
};

static struct {
    pthread_mutex_t lock;
    atomic_bool published;
    _Atomic int64_t serial;
    void *tree;
    struct mapping *all;
    unsigned count;
    unsigned unpublished_losses;
    // The driver reuses handles, so each piece of physical memory gets a number of its own.
    struct backing {
        CUmemGenericAllocationHandle handle;
        int64_t serial;
        bool shareable;
    } backings[BACKINGS];
} ledger;

static struct {
    pthread_mutex_t lock;
    struct site_cache cache;
} free_sites;

static bool is_nccl(const void *caller)
{
    return thread_depth || copies_hold(caller);
}

// What ncclMemAlloc gives is the job's memory, though NCCL maps it.
static bool is_internal(const void *caller)
{
    return is_nccl(caller) && !call_is_in(FUNCTION_MemAlloc) && !call_is_in(FUNCTION_MemFree);
}

// Ranges that overlap are equal.
static int by_range(const void *left, const void *right)
{
    const struct record_mapped *a = left, *b = right;
    return (a->address >= b->address + b->size) - (b->address >= a->address + a->size);
}

static struct mapping *any_in(int64_t address, int64_t size)
{
    struct record_mapped range = {.address = address, .size = size};
    struct mapping **found = tfind(&range, &ledger.tree, by_range);
    return found ? *found : NULL;
}

static void publish(struct mapping *mapping)
{
    mapping->record.time = clock_ticks();
    journal_append_in_passing(RECORD_MAPPED, &mapping->record, JOURNAL_WORDS(mapped));
}

static void drop(struct mapping *mapping, const struct record_call *by)
{
    if (ledger.published)
        JOURNAL_IN_PASSING(unmapped, .address = mapping->record.address,
                           .size = mapping->record.size, .caller = by->caller, .site = by->site,
                           .inferred = by->inferred);
    tdelete(mapping, &ledger.tree, by_range);
    if ((*mapping->link = mapping->next))
        mapping->next->link = mapping->link;
    ledger.count--;
    free(mapping);
}

static void add(struct record_mapped record, CUdevice device)
{
    struct mapping *mapping = record.size > 0 ? malloc(sizeof *mapping) : NULL;
    if (!mapping)
        return;
    pthread_mutex_lock(&ledger.lock);
    for (struct mapping *outdated; (outdated = any_in(record.address, record.size));)
        drop(outdated, &(struct record_call){0});
    *mapping = (struct mapping){record, ++ledger.serial, device, ledger.all, &ledger.all};
    mapping->record.backing = record.backing ?: mapping->serial;
    if (ledger.count < MAX_MAPPINGS && tsearch(mapping, &ledger.tree, by_range)) {
        if (mapping->next)
            mapping->next->link = &mapping->next;
        ledger.all = mapping;
        ledger.count++;
        if (ledger.published)
            publish(mapping);
    } else {
        free(mapping);
        if (ledger.published)
            journal_count_loss(LOSS_MAPPINGS, 1);
        else
            ledger.unpublished_losses++;
    }
    pthread_mutex_unlock(&ledger.lock);
}

void memory_allocated(CUdeviceptr address, size_t size, enum memory_kind kind, const void *caller)
{
    if (lifecycle_may_record() && driver_bind())
        add((struct record_mapped){.address = (int64_t)address,
                                   .size = (int64_t)size,
                                   .kind = kind,
                                   .internal = is_internal(caller)},
            driver_current_device());
}

static struct backing *backing_for(CUmemGenericAllocationHandle handle)
{
    return &ledger.backings[hash_mix(0, handle) % BACKINGS];
}

void memory_created(CUmemGenericAllocationHandle handle, bool shareable)
{
    pthread_mutex_lock(&ledger.lock);
    *backing_for(handle) = (struct backing){handle, ++ledger.serial, shareable};
    pthread_mutex_unlock(&ledger.lock);
}

void memory_mapped(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle handle,
                   const void *caller)
{
    if (!lifecycle_may_record())
        return;
    pthread_mutex_lock(&ledger.lock);
    struct backing backing = *backing_for(handle);
    pthread_mutex_unlock(&ledger.lock);
    bool known = backing.handle == handle;
    add((struct record_mapped){.address = (int64_t)address,
                               .size = (int64_t)size,
                               .kind =
                                   known && !backing.shareable ? MEMORY_MAPPED : MEMORY_SHAREABLE,
                               .handle = (int64_t)handle,
                               .backing = known ? backing.serial : 0,
                               .internal = is_internal(caller)},
        -1);
}

int64_t memory_serial(void)
{
    return ledger.serial;
}

static void find_site(struct record_call *call)
{
    // Unwinding can wait for the loader, so no thread waits for another's.
    if (pthread_mutex_trylock(&free_sites.lock) != 0)
        return;
    sites_assign(&free_sites.cache, call);
    pthread_mutex_unlock(&free_sites.lock);
}

void memory_freed(CUdeviceptr address, size_t size, int64_t serial, const void *caller)
{
    if (!address || !serial)
        return;
    struct record_call by = {.time = clock_ticks(),
                             .function = FIRST_MEMORY_FUNCTION,
                             .count = serial ^ (int64_t)address,
                             .caller = (intptr_t)caller};
    if (ledger.published && !is_internal(caller))
        find_site(&by);
    pthread_mutex_lock(&ledger.lock);
    for (struct mapping *mapping;
         (mapping = any_in((int64_t)address, size ?: 1)) && mapping->serial <= serial;)
        drop(mapping, &by);
    pthread_mutex_unlock(&ledger.lock);
}

void memory_context_ended(CUdevice device)
{
    pthread_mutex_lock(&ledger.lock);
    for (struct mapping *mapping = ledger.all, *next; mapping; mapping = next) {
        next = mapping->next;
        if (mapping->record.kind < MEMORY_MAPPED && (device < 0 || mapping->device == device))
            drop(mapping, &(struct record_call){0});
    }
    pthread_mutex_unlock(&ledger.lock);
}

void memory_looked_up(CUdeviceptr address, const void *caller)
{
    if (ledger.published && is_nccl(caller))
        JOURNAL_IN_PASSING(lookup, .address = (int64_t)address);
}

void memory_shared(enum share_kind how, CUdeviceptr address, size_t size,
                   CUmemGenericAllocationHandle handle, const void *caller)
{
    if (ledger.published && is_nccl(caller))
        JOURNAL_IN_PASSING(share, .how = how, .address = (int64_t)address, .size = (int64_t)size,
                           .handle = (int64_t)handle);
}

void memory_publish(void)
{
    pthread_mutex_lock(&ledger.lock);
    if (!ledger.published) {
        for (struct mapping *mapping = ledger.all; mapping; mapping = mapping->next)
            publish(mapping);
        journal_count_loss(LOSS_MAPPINGS, ledger.unpublished_losses);
    }
    ledger.published = true;
    pthread_mutex_unlock(&ledger.lock);
}

void memory_forget_after_fork(void)
{
    memset(&ledger, 0, sizeof ledger);
    memset(&free_sites, 0, sizeof free_sites);
}
