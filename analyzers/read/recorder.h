// PyTorch's Flight Recorder. Each rank's dump is cut down to what matters, the dumps of one job
// fill each other's gaps, and each then yields records as a trace does.
#pragma once

#include <glib.h>

#include "analyzers/read/tree.h"
#include "tracer/format/record.h"

enum {
    MAX_GROUPS = 4096 // of one rank
};

enum entry_state {
    ENTRY_SCHEDULED,
    ENTRY_STARTED,
    ENTRY_COMPLETED,
};

// One collective, send or receive. A coalesced group of collectives is one entry.
struct entry {
    struct seat *seat;
    int64_t created;
    int64_t finished; // when PyTorch noticed, or 0
    int64_t number;   // on its channel; 0 if it has none
    int64_t count;
    int32_t peer;
    uint32_t site;
    uint8_t operation; // OPERATION_OTHER if the dump does not say
    uint8_t state;
    int8_t datatype;
    bool inferred;   // from counters: the dump has no entry for it
    bool joins_next; // a send or receive in one batch with the next entry
};

// A rank's place in a process group.
struct seat {
    char *name;
    int serial;     // the name as a number, or -1 for a hash
    int id;         // of its communicator in the records, from 1
    int rank, size; // 0 members if the dump lists none
    int64_t pg_id;  // the key of its status, or -1
    int64_t issued; // its last collective, by the entries
    bool has_entries;
    bool has_messages;
    bool miscounts;      // sends and receives advanced the count of collectives
    bool left_out;       // how far it got is unknown
    struct group *group; // while the dumps are reconciled
};

struct status {
    int64_t pg_id, enqueued, completed;
};

struct dump_line {
    int64_t number;
    char text[]; // function, a tab, file
};

struct dump {
    char *path;
    int rank;
    GArray *entries;
    GPtrArray *seats;
    GArray *statuses; // by pg_id
    GPtrArray *lines; // of Python; the first has id 1
    GPtrArray *sites; // likewise; each is the ids of its lines, in hex
    char *nccl_version;
    int64_t oldest, newest; // times on record, or 0
    int64_t taken;          // when the dump was made, or 0
    int64_t timeout;        // the shortest of its entries', or 0
    int64_t saved;          // the file's time
    bool sees_starts;       // it tells a started kernel from a queued one
    bool unbroken;          // it has every entry from its first to its last
    bool whole;             // and its first is the rank's first
    bool hides_waits;       // it has unfinished entries that cannot be matched
    bool has_unreadable;
    struct dump_set *set;
};

// The dumps of one job. Each holds a reference, in a GRcBox.
struct dump_set {
    uint64_t key;
    int64_t began;
    GPtrArray *notes;
};

// recorder_dump.c. NULL after a problem, which is left unsaid if the file may be `unrelated`.
struct dump *dump_read(const char *path, bool unrelated, GPtrArray *problems);
void dump_free(struct dump *dump);
const struct status *dump_status(const struct dump *dump, int64_t pg_id);
// The group of that name, added if it is new. `index` finds the dump's seats by name.
struct seat *dump_seat(struct dump *dump, GHashTable *index, const struct value *name);

// recorder_entries.c
void dump_read_entries(struct dump *dump, GHashTable *index, const struct value *entries);

// recorder_sites.c. The id of the site, or 0. The tables hold ids by the hashes of values.
unsigned dump_site(struct dump *dump, GHashTable *known_sites, GHashTable *known_lines,
                   const struct value *frames);

// recorder_sets.c. Sorts dumps into jobs and completes them. It frees those that it leaves out.
void dumps_assemble(GPtrArray *dumps, GPtrArray *problems);

// recorder_groups.c. `dumps` are one job's.
void dumps_reconcile(GPtrArray *dumps, int world_size);

// recorder_records.c
struct dump_reader *dump_reader_open(const struct dump *dump, bool definitions_only);
const struct record *dump_reader_next(struct dump_reader *reader);
void dump_reader_close(struct dump_reader *reader);

#define DUMP_ENTRY(dump, index) (&g_array_index((dump)->entries, struct entry, index))

static inline bool entry_is_message(const struct entry *entry)
{
    return entry->operation == OPERATION_SEND || entry->operation == OPERATION_RECEIVE;
}
