// What the dumps of one job, taken together, say of each process group. A dump may lack finished
// entries, and it numbers sends and receives by group, not by peer.
#include "analyzers/model/job.h"
#include "analyzers/read/recorder.h"
#include "tracer/format/hash.h"

enum {
    MAX_INFERRED = 4096 // for one rank
};

// A collective that some rank has an entry for.
struct exemplar {
    struct entry entry;
    bool contested;
};

struct group {
    GHashTable *exemplars; // by number
    GArray *unfinished;    // the numbers of collectives that some rank has not finished
    int64_t first_wait;    // when the first of those was issued
    GHashTable *pg_ids;    // by the hash of a rank's status keys, plus one
    bool has_entries, has_messages, miscounts;
};

static void free_group(struct group *group)
{
    g_hash_table_unref(group->exemplars);
    g_hash_table_unref(group->pg_ids);
    g_array_unref(group->unfinished);
    g_free(group);
}

static struct group *group_named(GHashTable *groups, char *name)
{
    struct group *group = g_hash_table_lookup(groups, name);
    if (group)
        return group;
    group = g_new(struct group, 1);
    *group = (struct group){.exemplars = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                            .unfinished = g_array_new(false, false, sizeof(int64_t)),
                            .first_wait = FOREVER,
                            .pg_ids = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(groups, name, group);
    return group;
}

static void *status_keys(const struct dump *dump)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < dump->statuses->len; i++)
        hash = hash_mix(hash, g_array_index(dump->statuses, struct status, i).pg_id);
    return KEY(hash);
}

static int by_serial(const void *left, const void *right)
{
    const struct seat *const *a = left, *const *b = right;
    return COMPARE((*a)->serial, (*b)->serial);
}

// Only entries tie a status to a group's name. But ids, like names that are not hashes, count
// groups in the order of their creation.
static void match_statuses_by_order(struct dump *dump)
{
    g_autoptr(GPtrArray) seats = g_ptr_array_new();
    g_ptr_array_extend(seats, dump->seats, NULL, NULL);
    g_ptr_array_sort(seats, by_serial);
    const struct status *statuses = (const struct status *)dump->statuses->data;
    if (seats->len != dump->statuses->len)
        return;
    for (unsigned i = 0; i < seats->len; i++) {
        const struct seat *seat = seats->pdata[i];
        if (seat->serial < 0 || (seat->pg_id >= 0 && seat->pg_id != statuses[i].pg_id))
            return;
    }
    for (unsigned i = 0; i < seats->len; i++)
        ((struct seat *)seats->pdata[i])->pg_id = statuses[i].pg_id;
}

// Members that have used the same ids have built their groups alike.
static void match_statuses_by_peers(struct dump *dump)
{
    void *keys = status_keys(dump);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    EACH (struct seat, seat, dump->seats)
        g_hash_table_add(taken, KEY(seat->pg_id));
    EACH (struct seat, seat, dump->seats) {
        int64_t pg_id = (intptr_t)g_hash_table_lookup(seat->group->pg_ids, keys) - 1;
        if (seat->pg_id < 0 && g_hash_table_add(taken, KEY(pg_id)))
            seat->pg_id = pg_id;
    }
}

static void survey_collective(const struct entry *entry)
{
    struct group *group = entry->seat->group;
    if (entry->state != ENTRY_COMPLETED) {
        g_array_append_val(group->unfinished, entry->number);
        group->first_wait = MIN(group->first_wait, entry->created);
    }
    if (entry->operation == OPERATION_OTHER)
        return;
    struct exemplar *known = g_hash_table_lookup(group->exemplars, KEY(entry->number));
    if (!known) {
        g_hash_table_insert(group->exemplars, KEY(entry->number),
                            known = g_new(struct exemplar, 1));
        *known = (struct exemplar){*entry, false};
    }
    known->contested |= known->entry.operation != entry->operation ||
                        known->entry.count != entry->count ||
                        known->entry.datatype != entry->datatype;
}

static void survey(struct dump *dump, GHashTable *groups, int world_size)
{
    void *keys = status_keys(dump);
    EACH (struct seat, seat, dump->seats) {
        struct group *group = seat->group = group_named(groups, seat->name);
        group->has_entries |= seat->has_entries;
        group->has_messages |= seat->has_messages;
        group->miscounts |= seat->miscounts;
        if (seat->pg_id >= 0)
            g_hash_table_insert(group->pg_ids, keys, KEY(seat->pg_id + 1));
        if (seat->size == 0 && seat->serial == 0) {
            seat->rank = dump->rank;
            seat->size = world_size;
        }
    }
    for (unsigned i = 0; i < dump->entries->len; i++)
        if (DUMP_ENTRY(dump, i)->number && !entry_is_message(DUMP_ENTRY(dump, i)))
            survey_collective(DUMP_ENTRY(dump, i));
}

// Gives an entry that says nothing of itself the look of its peers', so that it cannot differ.
static bool borrow_signature(struct entry *entry)
{
    const struct exemplar *known =
        g_hash_table_lookup(entry->seat->group->exemplars, KEY(entry->number));
    entry->operation = known ? known->entry.operation : OPERATION_ALL_REDUCE;
    entry->count = known ? known->entry.count : NOT_RECORDED;
    entry->datatype = known ? known->entry.datatype : NOT_RECORDED;
    entry->inferred = true;
    return !known || !known->contested;
}

// The last collective that the rank had finished before its first entry for one; -1 if unknown.
static int64_t finished_before(const struct dump *dump, const struct seat *seat,
                               const struct entry *first)
{
    const struct group *group = seat->group;
    const struct status *status = group->has_messages ? NULL : dump_status(dump, seat->pg_id);
    if (first)
        return status && first->state != ENTRY_COMPLETED && dump->unbroken
                   ? CLAMP(status->completed, 0, first->number - 1)
                   : first->number - 1;
    if (seat->has_entries)
        return seat->issued;
    if (status && status->completed >= status->enqueued)
        return MAX(status->completed, 0);
    // Had it issued what its peers wait in, the entry would be there.
    bool covers_wait = dump->whole || (dump->unbroken && dump->oldest < group->first_wait);
    return covers_wait || group->unfinished->len == 0 ? 0 : -1;
}

// Adds the last of the finished collectives, and those that a peer is still in.
static void infer_finished(GArray *inferred, const struct dump *dump, struct seat *seat,
                           int64_t last)
{
    const GArray *unfinished = seat->group->unfinished;
    for (unsigned i = 0, count = 0; last > 0 && count < MAX_INFERRED; i++, count++) {
        int64_t number = i < unfinished->len ? g_array_index(unfinished, int64_t, i) : last;
        struct entry entry = {.seat = seat,
                              .created = dump->set->began,
                              .number = MIN(number, last),
                              .peer = NOT_RECORDED,
                              .state = ENTRY_COMPLETED};
        if (borrow_signature(&entry) && inferred->len < MAX_GROUPS + MAX_INFERRED)
            g_array_append_val(inferred, entry);
        if (number >= last)
            break;
    }
}

static void complete_collectives(struct dump *dump)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
    for (unsigned i = dump->entries->len; i-- > 0;) {
        struct entry *entry = DUMP_ENTRY(dump, i);
        if (entry_is_message(entry) || !entry->number)
            continue;
        g_hash_table_insert(firsts, entry->seat, entry);
        if (entry->operation == OPERATION_OTHER && !borrow_signature(entry))
            entry->seat->left_out = true;
    }
    g_autoptr(GArray) inferred = g_array_new(false, false, sizeof(struct entry));
    EACH (struct seat, seat, dump->seats) {
        int64_t last = finished_before(dump, seat, g_hash_table_lookup(firsts, seat));
        seat->left_out |= last < 0 || seat->size == 0;
        if (seat->group->has_entries && !seat->group->miscounts && !seat->left_out)
            infer_finished(inferred, dump, seat, last);
    }
    g_array_prepend_vals(dump->entries, inferred->data, inferred->len);
}

// With every entry of every rank, messages are counted from the first. Otherwise the oldest
// unfinished send is paired with the oldest unfinished receive, a guess too weak to compare sizes.
static void number_messages(struct dump *dump, bool from_first)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < dump->entries->len; i++) {
        struct entry *entry = DUMP_ENTRY(dump, i);
        if (!entry_is_message(entry))
            continue;
        entry->number = 0;
        if (!from_first) {
            entry->count = NOT_RECORDED;
            entry->datatype = NOT_RECORDED;
        }
        if (!from_first && entry->state == ENTRY_COMPLETED)
            continue;
        void *key =
            KEY(hash_mix(operation_channel(entry->operation, entry->peer) << 16, entry->seat->id));
        entry->number = (intptr_t)g_hash_table_lookup(counts, key) + 1;
        g_hash_table_insert(counts, key, KEY(entry->number));
    }
}

static bool can_be_matched(const struct entry *entry)
{
    const struct seat *seat = entry->seat;
    return !seat->left_out &&
           (entry_is_message(entry) ? entry->peer >= 0 && entry->peer < seat->size
                                    : !seat->group->miscounts);
}

static void drop_unmatchable(struct dump *dump)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < dump->entries->len; i++) {
        const struct entry *entry = DUMP_ENTRY(dump, i);
        if (entry->number && can_be_matched(entry))
            *DUMP_ENTRY(dump, kept++) = *entry;
        else if (entry->number && entry->state != ENTRY_COMPLETED)
            dump->hides_waits = true;
    }
    g_array_set_size(dump->entries, kept);
}

static int ascending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void sort_unfinished(void *name, void *value, void *unused)
{
    (void)name, (void)unused;
    GArray *numbers = ((struct group *)value)->unfinished;
    g_array_sort(numbers, ascending);
    int64_t *all = (int64_t *)numbers->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < numbers->len; i++)
        if (i == 0 || all[i] != all[kept - 1])
            all[kept++] = all[i];
    g_array_set_size(numbers, kept);
}

void dumps_reconcile(GPtrArray *dumps, int world_size)
{
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)free_group);
    bool all_whole = true;
    EACH (struct dump, dump, dumps) {
        match_statuses_by_order(dump);
        survey(dump, groups, world_size);
        all_whole &= dump->whole;
    }
    g_hash_table_foreach(groups, sort_unfinished, NULL);
    EACH (struct dump, dump, dumps) {
        match_statuses_by_peers(dump);
        complete_collectives(dump);
        number_messages(dump, all_whole);
        drop_unmatchable(dump);
    }
}
