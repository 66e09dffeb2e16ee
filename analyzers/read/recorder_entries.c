// A dump's entries, as PyTorch's ProcessGroupNCCL records them.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/recorder.h"
#include "analyzers/read/torch_terms.h"

enum {
    LONGEST_TITLE = 100,
    LONGEST_TIMEOUT_MS = 7 * 86400 * 1000,
    DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
};

struct title {
    struct torch_title says;
    bool coalesced;
    bool has_events; // without them, as in Gloo, an entry is only ever retired
};

// Entries that share a group's counters. A batch is its members, which never change state, and
// then one entry that has no tensors and gives the state of all.
struct run {
    unsigned first, length; // in the dump's entries
    int64_t collective, message, op_id;
    bool is_followed; // by the very next record, which is then not its closer
};

struct scan {
    struct dump *dump;
    GHashTable *seats;
    GHashTable *titles; // by the hash of the text
    GHashTable *runs;   // each seat's last
    GHashTable *sites, *lines;
    struct run *last_run;
    int64_t last_record;
    bool has_history; // as opposed to the active entries alone
};

static const struct title *title_of(struct scan *scan, const struct value *name)
{
    struct title *title = g_hash_table_lookup(scan->titles, KEY(name->hash));
    if (title)
        return title;
    g_autofree char *text = value_dup_text(name, LONGEST_TITLE);
    title = g_new(struct title, 1);
    *title = (struct title){torch_title(text), strstr(text, "coalesced") != NULL,
                            strstr(text, "ccl:") != NULL};
    g_hash_table_insert(scan->titles, KEY(name->hash), title);
    return title;
}

static int64_t number_in(const struct value *fields, const char *key, int64_t otherwise)
{
    int64_t number = value_integer(value_get(fields, key), -1);
    return number >= 0 && number < FOREVER - FOREVER / 8 ? number : otherwise;
}

static void read_tensors(struct entry *entry, const struct value *fields, enum common_size size)
{
    const char *key = size == SIZE_OF_INPUT ? "input_sizes" : "output_sizes";
    const struct value *tensors = size == SIZE_VARIES ? NULL : value_get(fields, key);
    entry->count = tensors ? 0 : NOT_RECORDED;
    for (size_t i = 0; i < value_length(tensors); i++) {
        const struct value *shape = value_item(tensors, i);
        uint64_t elements = 1;
        for (size_t axis = 0; axis < value_length(shape); axis++) {
            int64_t length = value_integer(value_item(shape, axis), -1);
            elements *= length;
            // A size that cannot be read must not look like a mismatch.
            if (length < 0 && !entry_is_message(entry))
                entry->operation = OPERATION_OTHER;
        }
        entry->count = (entry->count + elements) % FOREVER;
    }
    const struct value *type = tensors ? value_item(value_get(fields, "input_dtypes"), 0) : NULL;
    g_autofree char *name = value_dup_text(type, LONGEST_TITLE);
    entry->datatype = torch_datatype(name);
}

static void read_state(struct scan *scan, struct entry *entry, const struct value *fields,
                       const struct title *title)
{
    struct dump *dump = scan->dump;
    const struct value *state = value_get(fields, "state");
    bool retired = number_in(fields, "retired", 0);
    int64_t started = number_in(fields, "time_discovered_started_ns", 0);
    int64_t completed = number_in(fields, "time_discovered_completed_ns", 0);
    entry->state = value_is(state, "completed") || (retired && !title->has_events) ? ENTRY_COMPLETED
                   : value_is(state, "started")                                    ? ENTRY_STARTED
                                                : ENTRY_SCHEDULED;
    // The watchdog retires what it sees end. Any other end was noticed by the dump itself.
    if (retired)
        entry->finished = completed;
    else
        dump->taken = MAX(dump->taken, completed);
    dump->sees_starts |= started || entry->state == ENTRY_STARTED;
    dump->oldest = dump->oldest ? MIN(dump->oldest, entry->created) : entry->created;
    dump->newest = MAX(MAX(dump->newest, entry->created), MAX(started, completed));
    scan->has_history |= entry->state == ENTRY_COMPLETED;
}

// Collectives in one batch share a number, so they become one entry.
static void merge_collectives(struct dump *dump, const struct run *run, bool is_batch)
{
    struct entry *first = DUMP_ENTRY(dump, run->first);
    for (struct entry *entry = first + 1; entry < first + run->length; entry++) {
        bool sized = first->count != NOT_RECORDED && entry->count != NOT_RECORDED;
        first->count = sized ? (first->count + entry->count) % FOREVER : NOT_RECORDED;
        entry->number = 0;
    }
    // The ring may have overwritten the first members.
    if (run->first == 0 && !dump->whole && is_batch)
        first->operation = OPERATION_OTHER;
}

static void close_batch(struct dump *dump, const struct run *run, const struct entry *closer)
{
    for (unsigned i = 0; i < run->length; i++) {
        struct entry *member = DUMP_ENTRY(dump, run->first + i);
        member->state = closer->state;
        member->finished = closer->finished;
        member->joins_next = entry_is_message(member) && i + 1 < run->length;
    }
    if (!entry_is_message(DUMP_ENTRY(dump, run->first)))
        merge_collectives(dump, run, closer->seat || run->length > 1);
}

// A dump of active entries drops the closer of a finished batch, and keeps its members.
static bool is_finished_batch(const struct scan *scan, const struct run *run)
{
    const struct entry *first = DUMP_ENTRY(scan->dump, run->first);
    const struct status *status = dump_status(scan->dump, first->seat->pg_id);
    if (scan->has_history || run->is_followed)
        return false;
    if (run->length > 1)
        return true;
    // The status counts whichever kind of operation came last.
    if (entry_is_message(first))
        return status && status->completed >= run->message &&
               (status->completed != run->collective || first->seat->issued > run->collective + 1);
    return status && status->completed >= run->collective && run->message == 0;
}

static void end_run(struct scan *scan, struct run *run, const struct entry *closer)
{
    struct dump *dump = scan->dump;
    if (run->length == 0)
        return;
    struct entry absent = {.state =
                               is_finished_batch(scan, run) ? ENTRY_COMPLETED : ENTRY_SCHEDULED};
    close_batch(dump, run, closer ?: &absent);
    run->length = 0;
}

static struct run *run_of(struct scan *scan, struct seat *seat)
{
    struct run *run = g_hash_table_lookup(scan->runs, seat);
    if (!run) {
        g_hash_table_insert(scan->runs, seat, run = g_new0(struct run, 1));
        run->op_id = -1;
    }
    return run;
}

static void add_entry(struct scan *scan, struct entry *entry, const struct value *fields,
                      bool is_closer)
{
    struct dump *dump = scan->dump;
    struct seat *seat = entry->seat;
    struct run *run = run_of(scan, seat);
    struct run now = {.first = dump->entries->len,
                      .collective = entry->number,
                      .message = number_in(fields, "p2p_seq_id", 0),
                      .op_id = number_in(fields, "op_id", -1)};
    scan->last_run = run;
    bool same_counters = now.collective == run->collective && now.message == run->message;
    bool is_message = entry_is_message(entry);
    seat->miscounts |= is_message && now.collective != run->collective && run->op_id >= 0 &&
                       now.op_id == run->op_id + 1;
    seat->has_messages |= is_message || now.message > 0;
    seat->issued = MAX(seat->issued, now.collective);
    if (is_closer && same_counters && run->length > 0) {
        end_run(scan, run, entry);
        return;
    }
    // Before PyTorch 2.7, a batch of collectives left only its closer.
    if (is_closer && (seat->has_entries ? now.collective == run->collective : now.message > 0)) {
        dump->hides_waits |= entry->state != ENTRY_COMPLETED;
        return;
    }
    entry->operation = is_closer ? OPERATION_OTHER : entry->operation;
    seat->has_entries = true;
    g_array_append_val(dump->entries, *entry);
    bool may_be_member =
        !is_closer && entry->state == ENTRY_SCHEDULED && !number_in(fields, "retired", 0);
    if (may_be_member && same_counters && run->length > 0 &&
        run->first + run->length == now.first) {
        run->length++;
        run->op_id = now.op_id;
        run->is_followed = false;
        return;
    }
    end_run(scan, run, NULL);
    *run = now;
    run->length = may_be_member;
}

static void read_entry(struct scan *scan, const struct value *fields)
{
    struct dump *dump = scan->dump;
    const struct value *group = value_item(value_get(fields, "process_group"), 0);
    const struct value *name = value_get(fields, "profiling_name");
    struct entry entry = {.created = number_in(fields, "time_created_ns", 0),
                          .number = number_in(fields, "collective_seq_id", 0)
                                        ?: number_in(fields, "seq_id", 0)};
    if (!group || !name || !entry.created || dump->seats->len > MAX_GROUPS) {
        dump->hides_waits = dump->has_unreadable = true;
        return;
    }
    int64_t record = number_in(fields, "record_id", -1);
    dump->whole |= record == 0;
    dump->unbroken &= scan->last_record < 0 || record == scan->last_record + 1;
    if (scan->last_run)
        scan->last_run->is_followed = record == scan->last_record + 1;
    scan->last_record = record;
    const struct title *title = title_of(scan, name);
    entry.seat = dump_seat(dump, scan->seats, group);
    entry.seat->pg_id = number_in(fields, "pg_id", -1);
    entry.operation = title->says.operation;
    entry.peer = title->says.peer;
    entry.site = dump_site(dump, scan->sites, scan->lines, value_get(fields, "frames"));
    read_tensors(&entry, fields, title->says.size);
    read_state(scan, &entry, fields, title);
    int64_t timeout = number_in(fields, "timeout_ms", DEFAULT_TIMEOUT_MS);
    dump->timeout = MIN(dump->timeout ?: INT64_MAX, MIN(timeout, LONGEST_TIMEOUT_MS) * MILLISECOND);
    add_entry(scan, &entry, fields,
              title->coalesced && value_length(value_get(fields, "input_sizes")) == 0);
}

void dump_read_entries(struct dump *dump, GHashTable *index, const struct value *entries)
{
    g_autoptr(GHashTable) titles = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) sites = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) lines = g_hash_table_new(NULL, NULL);
    struct scan scan = {.dump = dump,
                        .seats = index,
                        .titles = titles,
                        .runs = runs,
                        .sites = sites,
                        .lines = lines,
                        .last_record = -1};
    dump->unbroken = true;
    for (size_t i = 0; i < value_length(entries); i++)
        read_entry(&scan, value_item(entries, i));
    EACH (struct seat, seat, dump->seats)
        end_run(&scan, run_of(&scan, seat), NULL);
    dump->whole &= dump->unbroken;
    dump->unbroken &= scan.has_history;
}
