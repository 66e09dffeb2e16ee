#include "tracer/sites.h"

#include <elf.h>
#include <execinfo.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tracer/format/hash.h"
#include "tracer/journal.h"
#include "tracer/loader.h"

enum {
    MAX_FRAMES = 48,
    MAX_MODULES = 256,
    // Unwinding may take this share of a thread's time, after a burst for start-up.
    BUDGET_DIVISOR = 1000,
    BURST_UNWINDS = 512,
    SAMPLE_DIVISOR = 10000,
    MAX_CHARGE_TICKS = 200000,
};

atomic_bool sites_may_be_python = true;

static struct {
    pthread_mutex_t lock;
    unsigned module_count;
    struct site_table table;
    struct span {
        uintptr_t start, end;
    } modules[MAX_MODULES];
} sites;

char *sites_append_build_id(char *text, const char *notes, size_t size)
{
    for (const char *at = notes; at + sizeof(ElfW(Nhdr)) <= notes + size;) {
        const ElfW(Nhdr) *note = (const void *)at;
        const uint8_t *id = (const uint8_t *)(note + 1) + (note->n_namesz + 3) / 4 * 4;
        at = (const char *)id + (note->n_descsz + 3) / 4 * 4;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz <= 32 && at <= notes + size) {
            for (unsigned i = 0; i < note->n_descsz; i++)
                text += sprintf(text, "%02x", id[i]);
            break;
        }
    }
    return text;
}

static void define_module(const struct loaded_object *object)
{
    char description[RECORD_MAX_TEXT] = "";
    char *text = description;
    const ElfW(Phdr) *parts = object->headers;
    for (unsigned i = 0; i < object->header_count && text == description; i++)
        if (parts[i].p_type == PT_NOTE)
            text = sites_append_build_id(text, (char *)object->base + parts[i].p_vaddr,
                                         parts[i].p_memsz);
    *text++ = ' ';
    size_t room = description + sizeof description - text - 1;
    if (*object->path)
        snprintf(text, room, "%s", object->path);
    else
        (void)!readlink("/proc/self/exe", text, room);
    JOURNAL_DEFINE(module, description, .base = (int64_t)object->base,
                   .start = (int64_t)object->start, .end = (int64_t)object->end);
}

static bool is_in_known_module(uintptr_t address)
{
    pthread_mutex_lock(&sites.lock);
    bool known = sites.module_count == MAX_MODULES;
    for (unsigned i = 0; i < sites.module_count; i++)
        known |= address >= sites.modules[i].start && address < sites.modules[i].end;
    pthread_mutex_unlock(&sites.lock);
    return known;
}

// The lock is not held while asking the loader, which may be running a constructor that calls NCCL.
static void define_module_at(uintptr_t address)
{
    struct loaded_object object;
    if (is_in_known_module(address) || !loader_find_object((void *)address, &object))
        return;
    pthread_mutex_lock(&sites.lock);
    if (sites.module_count < MAX_MODULES)
        sites.modules[sites.module_count++] = (struct span){object.start, object.end};
    pthread_mutex_unlock(&sites.lock);
    define_module(&object);
}

unsigned sites_intern(struct site_table *table, uint64_t hash, const struct record_call *call,
                      bool *is_new)
{
    *is_new = false;
    for (unsigned i = 0; i < table->count; i++)
        if (table->hashes[i] == hash)
            return i + 1;
    bool for_memory = sites_is_for_memory(call);
    if (for_memory ? table->memory_count == MAX_MEMORY_SITES
                   : table->count - table->memory_count == MAX_CALL_SITES)
        return 0;
    *is_new = true;
    table->memory_count += for_memory;
    table->hashes[table->count++] = hash;
    return table->count;
}

static unsigned intern_stack(void *const *frames, int count, const struct record_call *call)
{
    bool is_new;
    pthread_mutex_lock(&sites.lock);
    unsigned id =
        sites_intern(&sites.table, hash_bytes(frames, count * sizeof *frames), call, &is_new);
    pthread_mutex_unlock(&sites.lock);

    if (is_new) {
        char text[MAX_FRAMES * 17 + 1] = "";
        char *at = text;
        for (int i = 0; i < count; i++) {
            define_module_at((uintptr_t)frames[i]);
            at += sprintf(at, "%s%" PRIxPTR, i ? " " : "", (uintptr_t)frames[i]);
        }
        JOURNAL_DEFINE(site, text, .id = id);
    }
    return id;
}

unsigned sites_take_native(const struct record_call *call)
{
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    int first = 0;
    while (first < count && (intptr_t)frames[first] != call->caller)
        first++;
    if (first == count) { // no unwind tables
        frames[0] = (void *)call->caller;
        first = 0;
        count = 1;
    }
    return intern_stack(frames + first, count - first, call);
}

void sites_unwind(struct site_cache *cache, uint64_t signature, struct record_call *call)
{
    call->site = sites_take_native(call);
    call->inferred = false;
    unsigned slot = (signature >> 32) % SITE_CACHE_SIZE;
    cache->entries[slot].signature = signature >> 32;
    cache->entries[slot].site = call->site;

    // The first unwind loads a library, and any may be preempted, so the charge has a ceiling.
    int64_t cost = clock_ticks() - call->time;
    cost = cost < MAX_CHARGE_TICKS ? cost : MAX_CHARGE_TICKS;
    int64_t oldest_credit = call->time - BURST_UNWINDS * BUDGET_DIVISOR * cost;
    if (!cache->next_sample || cache->unwind_debt < oldest_credit)
        cache->unwind_debt = oldest_credit;
    cache->unwind_debt += BUDGET_DIVISOR * cost;
    cache->next_sample = call->time + SAMPLE_DIVISOR * cost;
}

void sites_forget_after_fork(void)
{
    memset(&sites, 0, offsetof(__typeof__(sites), table.hashes));
    python_sites_forget_after_fork();
}
