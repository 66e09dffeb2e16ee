// Which dumps are one job's, and when they were made. A dump says neither.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/model/statistics.h"
#include "analyzers/read/problems.h"
#include "analyzers/read/recorder.h"
#include "tracer/format/hash.h"

#define STALE_AFTER (3600 * SECOND) // beyond the timeout
#define ADD_NOTE(set, ...) problems_add((set)->notes, __VA_ARGS__)

enum {
    MISSING_SHOWN = 16
};

// The length of the path up to the last number in the file's name, which ranks have in common.
static size_t stem_size(const char *path)
{
    const char *name = basename(path), *end = name + strlen(name);
    while (end > name && !g_ascii_isdigit(end[-1]))
        end--;
    while (end > name && g_ascii_isdigit(end[-1]))
        end--;
    return end - path;
}

static int by_stem(const struct dump *a, const struct dump *b)
{
    size_t a_size = stem_size(a->path), b_size = stem_size(b->path);
    return memcmp(a->path, b->path, MIN(a_size, b_size)) ?: COMPARE(a_size, b_size);
}

static int by_stem_and_rank(const void *left, const void *right)
{
    const struct dump *a = *(struct dump *const *)left, *b = *(struct dump *const *)right;
    return by_stem(a, b)
               ?: COMPARE(a->rank, b->rank)
               ?: COMPARE(b->newest, a->newest)
               ?: COMPARE(b->sites->len, a->sites->len) ?: strcmp(a->path, b->path);
}

// A rank that made no dump this time leaves an earlier run's in place, and would look far behind.
static void drop_stale(GPtrArray *dumps, struct dump_set *set)
{
    g_autofree int64_t *times = g_new(int64_t, dumps->len);
    size_t count = 0;
    EACH (struct dump, dump, dumps)
        if (dump->newest)
            times[count++] = dump->newest;
    int64_t usual = count ? median(times, count) : 0;
    for (unsigned i = dumps->len; i-- > 0;) {
        struct dump *dump = dumps->pdata[i];
        if (!dump->newest || usual - dump->newest < STALE_AFTER + dump->timeout)
            continue;
        ADD_NOTE(set, "%s is left out: it ends over an hour before the others.", dump->path);
        dump_free(g_ptr_array_remove_index(dumps, i));
    }
}

static void note_missing(GPtrArray *dumps, struct dump_set *set, int world_size)
{
    g_autofree bool *present = g_new0(bool, world_size);
    EACH (struct dump, dump, dumps)
        present[dump->rank] = true;
    g_autoptr(GString) list = g_string_new("");
    int missing = 0;
    for (int rank = 0; rank < world_size; rank++)
        if (!present[rank] && missing++ < MISSING_SHOWN)
            g_string_append_printf(list, "%s %d", list->len ? "," : "", rank);
    if (missing > MISSING_SHOWN)
        g_string_append_printf(list, " and %d more", missing - MISSING_SHOWN);
    if (missing)
        ADD_NOTE(set,
                 "There is no dump for rank%s%s. A rank that was killed writes none: look at its "
                 "log and its host.",
                 missing > 1 ? "s" : "", list->str);
}

// When the first of the dump's unfinished operations timed out; FOREVER if none would.
static int64_t deadline_of(const struct dump *dump)
{
    for (unsigned i = 0; i < dump->entries->len; i++)
        if (DUMP_ENTRY(dump, i)->state != ENTRY_COMPLETED)
            return DUMP_ENTRY(dump, i)->created + dump->timeout;
    return FOREVER;
}

// Ranks dump together, and unasked only at a timeout. A file is never older than its dump.
static void date_dumps(GPtrArray *dumps, struct dump_set *set)
{
    int64_t known = FOREVER, deadline = FOREVER, saved = FOREVER, newest = 0;
    EACH (struct dump, dump, dumps) {
        known = MIN(known, dump->taken ?: FOREVER);
        deadline = MIN(deadline, deadline_of(dump));
        if (dump->saved + SECOND >= dump->newest)
            saved = MIN(saved, dump->saved);
        newest = MAX(newest, dump->newest);
    }
    int64_t taken = known != FOREVER ? known : deadline != FOREVER ? MIN(deadline, saved) : newest;
    EACH (struct dump, dump, dumps)
        dump->taken = MAX(MAX(taken, dump->newest), set->began);
    if (known == FOREVER && deadline != FOREVER)
        ADD_NOTE(set, "A dump does not say when it was made, so waits are counted up to %s.",
                 saved < deadline ? "the time of the files" : "the job's timeout");
}

static void note_limits(GPtrArray *dumps, struct dump_set *set)
{
    bool sees_starts = false, left_out = false;
    EACH (struct dump, dump, dumps) {
        sees_starts |= dump->sees_starts;
        EACH (struct seat, seat, dump->seats)
            left_out |= seat->left_out;
    }
    ADD_NOTE(set, "Flight Recorder keeps no reductions, roots, errors or hosts, and shows no "
                  "stragglers.");
    if (!sees_starts)
        ADD_NOTE(set, "Without TORCH_NCCL_ENABLE_TIMING=1 the dumps do not show which kernels "
                      "started. Each rank is taken to wait in its oldest unfinished operation.");
    if (left_out)
        ADD_NOTE(set, "Some dumps do not show how far their rank got in a process group. Nobody "
                      "is blamed for that.");
}

static void complete_set(GPtrArray *dumps, GPtrArray *kept)
{
    struct dump_set *set = g_rc_box_new0(struct dump_set);
    const char *first = ((struct dump *)dumps->pdata[0])->path;
    *set = (struct dump_set){hash_bytes(first, stem_size(first)), FOREVER,
                             g_ptr_array_new_with_free_func(g_free)};
    drop_stale(dumps, set);
    int world_size = 0;
    EACH (struct dump, dump, dumps) {
        dump->set = dump == dumps->pdata[0] ? set : g_rc_box_acquire(set);
        set->began = MIN(set->began, dump->oldest ?: MAX(dump->saved, 1));
        world_size = MAX(world_size, dump->rank + 1);
        EACH (struct seat, seat, dump->seats)
            world_size = MAX(world_size, seat->size);
    }
    dumps_reconcile(dumps, world_size);
    note_missing(dumps, set, world_size);
    date_dumps(dumps, set);
    note_limits(dumps, set);
    g_ptr_array_extend(kept, dumps, NULL, NULL);
    g_ptr_array_set_size(dumps, 0);
}

static bool repeats_a_rank(GHashTable *ranks, GPtrArray *dumps, unsigned from)
{
    for (unsigned i = from; i < dumps->len && by_stem(dumps->pdata[from], dumps->pdata[i]) == 0;
         i++)
        if (g_hash_table_contains(ranks, KEY(((struct dump *)dumps->pdata[i])->rank)))
            return true;
    return false;
}

// Dumps that are named alike stay together, and join the ones before unless a rank is in both.
void dumps_assemble(GPtrArray *dumps, GPtrArray *problems)
{
    g_ptr_array_sort(dumps, by_stem_and_rank);
    for (unsigned i = dumps->len; i-- > 1;) {
        const struct dump *before = dumps->pdata[i - 1], *dump = dumps->pdata[i];
        if (dump->rank != before->rank || by_stem(dump, before) != 0)
            continue;
        if (dump->newest != before->newest)
            problems_add(problems, "%s is left out: rank %d has a later dump.", dump->path,
                         dump->rank);
        dump_free(g_ptr_array_remove_index(dumps, i));
    }
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    g_autoptr(GPtrArray) job = g_ptr_array_new();
    g_autoptr(GHashTable) ranks = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < dumps->len; i++) {
        struct dump *dump = dumps->pdata[i];
        if (i > 0 && by_stem(dumps->pdata[i - 1], dump) != 0 && repeats_a_rank(ranks, dumps, i)) {
            complete_set(job, kept);
            g_hash_table_remove_all(ranks);
        }
        g_hash_table_add(ranks, KEY(dump->rank));
        g_ptr_array_add(job, dump);
    }
    if (job->len > 0)
        complete_set(job, kept);
    g_ptr_array_set_size(dumps, 0);
    g_ptr_array_extend(dumps, kept, NULL, NULL);
}
