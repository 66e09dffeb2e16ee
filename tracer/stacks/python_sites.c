#include "tracer/stacks/python_sites.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/journal.h"
#include "tracer/settings.h"
#include "tracer/sites.h"
#include "tracer/stacks/python_lines.h"

enum {
    // These keep the definitions well below what a segment can repeat.
    MAX_LINES = 3072,
    MAX_MEMORY_LINES = 1024,
    RECENT_SETS = 4096,
    RECENT_WAYS = 4,
    NUMBER_BITS = 16,
    NO_ROOM = (1 << NUMBER_BITS) - 1,
};

// A stack's hash above its site's number. It is only a cache, so a racing store does no harm.
static _Atomic uint64_t recent[RECENT_SETS][RECENT_WAYS];

static struct {
    pthread_mutex_t lock;
    struct site_table sites;
    unsigned line_count;
    unsigned memory_line_count;
    uint64_t lines[MAX_LINES];
    struct peek peek;
} known;

// 0 if there is no room.
static unsigned intern_line(const struct python_line *line, bool for_memory)
{
    uint64_t hash = hash_mix(hash_bytes(line->text, strlen(line->text)), line->number);
    for (unsigned i = 0; i < known.line_count; i++)
        if (known.lines[i] == hash)
            return i + 1;
    if (known.line_count == MAX_LINES ||
        (for_memory && known.memory_line_count == MAX_MEMORY_LINES))
        return 0;
    known.memory_line_count += for_memory;
    known.lines[known.line_count++] = hash;
    JOURNAL_DEFINE(python_line, line->text, .id = known.line_count, .line = line->number);
    return known.line_count;
}

// Writes the ids of the calling thread's lines. False unless each has one.
static bool list_lines(const struct python *python, bool for_memory, char *text)
{
    struct python_frame frames[PYTHON_MAX_FRAMES];
    peek_forget(&known.peek);
    unsigned count = python_read_stack(python, &known.peek, python->own_state(), frames);
    for (unsigned i = 0; i < count; i++) {
        struct python_line line;
        bool described = python_describe(python, &known.peek, &frames[i], &line);
        unsigned id = described ? intern_line(&line, for_memory) : 0;
        if (!id)
            return false;
        text += sprintf(text, "%s%x", i ? " " : "", id);
    }
    return count > 0;
}

// Stacks that differ only in their instructions, as they do once Python optimises, are one site.
static unsigned intern_site(const struct python *python, const struct record_call *call)
{
    char text[PYTHON_MAX_FRAMES * sizeof "ffff"];
    bool is_new = false;
    unsigned number = 0;
    pthread_mutex_lock(&known.lock);
    if (list_lines(python, sites_is_for_memory(call), text))
        number = sites_intern(&known.sites, hash_mix(hash_bytes(text, strlen(text)), call->caller),
                              call, &is_new);
    pthread_mutex_unlock(&known.lock);
    if (is_new)
        JOURNAL_DEFINE(python_site, text, .id = MAX_SITES + number,
                       .native = sites_take_native(call));
    return number ?: NO_ROOM;
}

static unsigned site_for(const struct python *python, uint64_t hash, const struct record_call *call)
{
    _Atomic uint64_t *set = recent[hash % RECENT_SETS];
    unsigned way = hash / RECENT_SETS % RECENT_WAYS;
    for (unsigned i = 0; i < RECENT_WAYS; i++) {
        uint64_t entry = atomic_load_explicit(&set[i], memory_order_relaxed);
        if (!entry)
            way = i;
        else if (entry >> NUMBER_BITS == hash >> NUMBER_BITS)
            return entry & NO_ROOM;
    }
    unsigned number = intern_site(python, call);
    set[way] = hash >> NUMBER_BITS << NUMBER_BITS | number;
    return number;
}

bool python_sites_assign(struct record_call *call)
{
    const struct python *python = python_found();
    if (!python && !(setting_number(SETTING_STACKS) && (python = python_find()))) {
        sites_may_be_python = false;
        return false;
    }
    uint64_t hash = python_hash_own_stack(python);
    unsigned number = hash ? site_for(python, hash_mix(hash, call->caller), call) : NO_ROOM;
    if (number == NO_ROOM)
        return false;
    call->site = MAX_SITES + number;
    call->inferred = false;
    return true;
}

void python_sites_forget_after_fork(void)
{
    if (!python_found())
        return;
    memset(&known, 0, sizeof known);
    memset(recent, 0, sizeof recent);
}
