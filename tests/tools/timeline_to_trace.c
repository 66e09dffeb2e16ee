// Turns a timeline into a trace of its communication alone, with the compute left as gaps.
// A timeline has no sizes, hosts or host times. Its gaps are the GPU's work, so the host is taken
// to run ahead, and make all of a step's calls as soon as the step before has ended.
#include <stdio.h>

#include "analyzers/read/transcript.h"
#include "tests/tools/timeline.h"
#include "tracer/format/frame.h"

#define BEGINNING (1700000000 * SECOND)

enum {
    MAX_GROUPED = 4 // a send and a receive in each direction
};

struct layout {
    int replicas, stages;
    GHashTable *places; // a row of each rank, by its number
};

// What one rank did in one step: rows in the order of their starts.
struct shift {
    struct row *first, *beyond;
};

static int64_t number_at(GHashTable *table, int64_t key)
{
    return (intptr_t)g_hash_table_lookup(table, KEY(key));
}

static int by_step_and_rank(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return COMPARE(a->step, b->step)
               ?: COMPARE(a->rank, b->rank)
               ?: COMPARE(a->start, b->start)
               ?: COMPARE(a->end, b->end) ?: COMPARE(a->type, b->type);
}

static int by_rank(const void *left, const void *right)
{
    return COMPARE(((const struct row *)left)->rank, ((const struct row *)right)->rank);
}

static struct layout find_layout(GArray *rows)
{
    struct layout layout = {.places = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (const struct row *row = ROW(rows, 0); row < ROW(rows, rows->len); row++) {
        const struct row *known = g_hash_table_lookup(layout.places, KEY(row->rank));
        if (known && (known->stage != row->stage || known->replica != row->replica))
            timeline_refuse(row->line, "rank %d has another stage or dp_rank on line %u", row->rank,
                            known->line);
        if (known)
            continue;
        if (!g_hash_table_add(taken, channel_key(row->replica, row->stage)))
            timeline_refuse(row->line, "another rank has this stage and dp_rank");
        g_hash_table_insert(layout.places, KEY(row->rank), g_memdup2(row, sizeof *row));
        layout.replicas = MAX(layout.replicas, row->replica + 1);
        layout.stages = MAX(layout.stages, row->stage + 1);
    }
    if ((int64_t)layout.replicas * layout.stages != g_hash_table_size(taken))
        timeline_refuse(ROW(rows, rows->len - 1)->line, "some stage of some dp_rank has no rows");
    for (const struct row *row = ROW(rows, 0); row < ROW(rows, rows->len); row++) {
        int peer = row->stage + row->type->toward;
        bool at_an_end = layout.stages > 1 && (row->stage == 0 || row->stage == layout.stages - 1);
        if (peer < 0 || peer >= layout.stages || (row->type->circle == BOTH_ENDS && !at_an_end))
            timeline_refuse(row->line, "stage %d of %d has no partner for %s", row->stage,
                            layout.stages, row->type->name);
    }
    return layout;
}

// The first after `row`, or NULL.
static struct row *next_collective(const struct shift *shift, struct row *row)
{
    while (++row < shift->beyond)
        if (operation_synchronises(row->type->operation))
            return row;
    return NULL;
}

static struct row *find_part(const struct shift *shift, enum part part)
{
    for (struct row *row = shift->first; row < shift->beyond; row++)
        if (row->type->part == part)
            return row;
    return NULL;
}

// A timeline leaves out a synchronisation before the layernorm all-reduce, so that the wait there
// would look like compute. It becomes part of the next collective.
static void uncover_wait(const struct shift *shift)
{
    struct row *layernorm = find_part(shift, PART_LAYERNORM);
    struct row *next = layernorm ? next_collective(shift, layernorm) : NULL;
    int64_t ready = -1;
    for (const struct row *row = shift->first; next && row < layernorm; row++)
        if (row->type->part == PART_BACKWARD)
            ready = MAX(ready, row->end);
    if (ready >= 0)
        next->start = ready;
}

// Keeps the latest of each replica.
static void note_start(GHashTable *starts, const struct row *row)
{
    if (row && row->start > number_at(starts, row->replica))
        g_hash_table_insert(starts, KEY(row->replica), KEY(row->start));
}

// The embedding all-reduce keeps its transfer time, and the collective after it its end.
static void repair_step(const struct shift *shifts, unsigned count)
{
    g_autoptr(GHashTable) started = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) ready = g_hash_table_new(NULL, NULL);
    for (const struct shift *shift = shifts; shift < shifts + count; shift++) {
        const struct row *row = find_part(shift, PART_EMBEDDING);
        note_start(started, row);
        uncover_wait(shift);
        note_start(ready, row);
    }
    for (const struct shift *shift = shifts; shift < shifts + count; shift++) {
        struct row *row = find_part(shift, PART_EMBEDDING);
        if (!row)
            continue;
        struct row *next = next_collective(shift, row);
        int64_t earlier = number_at(started, row->replica) - number_at(ready, row->replica);
        row->end -= earlier;
        if (next)
            next->start -= earlier;
    }
}

// A step's time 0 is put as early as it can be with no rank in two steps at once. `free_at` has
// the end of each rank's last step.
static void append_step(const struct shift *shifts, unsigned count, GHashTable *free_at)
{
    int64_t origin = BEGINNING;
    for (const struct shift *shift = shifts; shift < shifts + count; shift++)
        origin = MAX(origin, number_at(free_at, shift->first->rank) - shift->first->start);
    if (origin > FOREVER)
        timeline_refuse(shifts->first->line, "the steps add up to over 90 years");
    for (const struct shift *shift = shifts; shift < shifts + count; shift++) {
        int64_t end = 0;
        for (struct row *row = shift->first; row < shift->beyond; row++) {
            row->start += origin;
            row->end += origin;
            end = MAX(end, row->end);
        }
        g_hash_table_insert(free_at, KEY(shift->first->rank), KEY(end));
    }
}

static void join_steps(GArray *rows, const struct layout *layout)
{
    unsigned ranks = g_hash_table_size(layout->places);
    struct shift *shifts = g_new(struct shift, ranks);
    g_autoptr(GHashTable) free_at = g_hash_table_new(NULL, NULL);
    for (struct row *row = ROW(rows, 0), *beyond = ROW(rows, rows->len); row < beyond;) {
        const struct row *first = row;
        unsigned count = 0;
        for (; row < beyond && row->step == first->step; row++) {
            if (row == first || row->rank != row[-1].rank)
                shifts[count++].first = row;
            shifts[count - 1].beyond = row + 1;
        }
        if (count < ranks)
            timeline_refuse(first->line, "step %d has only %u of the %u ranks", first->step, count,
                            ranks);
        repair_step(shifts, count);
        append_step(shifts, count, free_at);
    }
    g_free(shifts);
}

// Only the recorded ranks are members. A communicator's id is its circle.
static void define(struct transcript *transcript, const struct row *row, const struct layout *all)
{
    const struct {
        int64_t which, rank, size;
    } seats[CIRCLE_COUNT] = {
        [EVERYONE] = {0, row->stage * all->replicas + row->replica,
                      (int64_t)all->stages * all->replicas},
        [SAME_STAGE] = {row->stage, row->replica, all->replicas},
        [SAME_REPLICA] = {row->replica, row->stage, all->stages},
        [BOTH_ENDS] = {row->replica, row->stage > 0, 2},
    };
    // One boot id says that the ranks share a clock.
    transcript_introduce(transcript, (struct record_process){.time = BEGINNING, .boot = 1},
                         UNKNOWN_HOST, row->rank, GPU_CLOCK_MARKS);
    for (int circle = EVERYONE; circle < CIRCLE_COUNT; circle++)
        if (circle != BOTH_ENDS ||
            (all->stages > 1 && (row->stage == 0 || row->stage == all->stages - 1)))
            transcript_add(transcript,
                           RECORD(comm, .time = BEGINNING, .id = circle,
                                  .key = seats[circle].which * CIRCLE_COUNT + circle,
                                  .rank = seats[circle].rank, .size = seats[circle].size,
                                  .ready = true),
                           NULL);
}

static struct record_call call_of(const struct row *row, int64_t time, GHashTable *numbers)
{
    const struct row_type *type = row->type;
    int peer = type->toward ? row->stage + type->toward : 0;
    void *channel = KEY(operation_channel(type->operation, peer) * CIRCLE_COUNT + type->circle);
    int64_t number = (intptr_t)g_hash_table_lookup(numbers, channel) + 1;
    g_hash_table_insert(numbers, channel, KEY(number));
    return (struct record_call){.time = time,
                                .function = type->operation,
                                .comm = type->circle,
                                .peer = peer,
                                .number = number,
                                .count = NOT_RECORDED,
                                .datatype = NOT_RECORDED};
}

static bool are_grouped(const struct row *a, const struct row *b)
{
    return a->type->toward && b->type->toward && a->start == b->start && a->end == b->end;
}

// Returns when the step ends. Rounded times can overlap by microseconds, which kernels cannot.
static int64_t transcribe_step(struct transcript *transcript, const struct row *row,
                               const struct row *beyond, int64_t now, GHashTable *numbers)
{
    g_autoptr(GArray) kernels = g_array_new(false, false, sizeof(struct record));
    int64_t end = now;
    while (row < beyond) {
        const struct row *first = row;
        struct record_call calls[MAX_GROUPED];
        unsigned count = 0;
        do
            calls[count++] = call_of(row++, now, numbers);
        while (row < beyond && count < MAX_GROUPED && are_grouped(first, row));
        struct record_launch launch = {.time = now, .clocks = GPU_CLOCK_MARKS};
        int64_t id = transcript_add_batch(transcript, calls, count, launch, now);
        int64_t start = MAX(first->start, end);
        end = MAX(first->end, start);
        g_array_append_val(kernels, RECORD(kernel, end, GPU_CLOCK_MARKS, id, 0, start, end));
    }
    g_array_append_vals(transcript->records, kernels->data, kernels->len);
    return end;
}

static int64_t transcribe(struct transcript *transcript, GArray *rows)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    int64_t now = BEGINNING;
    for (unsigned first = 0, next = 0; first < rows->len; first = next) {
        while (next < rows->len && ROW(rows, next)->step == ROW(rows, first)->step)
            next++;
        now = transcribe_step(transcript, ROW(rows, first), ROW(rows, next), now, numbers);
    }
    return now;
}

static bool save(struct transcript *transcript, const char *folder, int rank)
{
    static uint8_t frame[FRAME_MAX_SIZE];
    g_autoptr(GByteArray) segment = g_byte_array_new();
    struct frame_encoder *encoder = frame_encoder_new();
    uint64_t sequence = 0;
    for (const struct record *record; (record = transcript_next(transcript));) {
        frame_encoder_add(encoder, record);
        if (record->type != RECORD_END && !frame_encoder_is_full(encoder))
            continue;
        encoder->header.process = rank + 1;
        encoder->header.sequence = sequence++;
        encoder->header.complete_until = record->time;
        g_byte_array_append(segment, frame, frame_encoder_finish(encoder, frame));
    }
    frame_encoder_free(encoder);
    g_autofree char *path = g_strdup_printf("%s/rank-%d" SEGMENT_SUFFIX, folder, rank);
    return g_file_set_contents(path, (char *)segment->data, segment->len, NULL);
}

static bool write_ranks(GArray *rows, const struct layout *layout, const char *folder)
{
    g_autoptr(GArray) kept = g_array_new(false, false, sizeof(struct row));
    g_array_sort(rows, by_rank); // which is stable
    bool saved = g_mkdir_with_parents(folder, 0700) == 0;
    for (const struct row *row = ROW(rows, 0), *beyond = ROW(rows, rows->len);
         saved && row < beyond; row++) {
        if (row->type->circle != NOBODY)
            g_array_append_vals(kept, row, 1);
        if (row + 1 < beyond && row[1].rank == row->rank)
            continue;
        struct transcript transcript;
        transcript_init(&transcript);
        define(&transcript, row, layout);
        int64_t end = transcribe(&transcript, kept);
        transcript_add(&transcript, RECORD(end, .time = MAX(end, row->end), .how = END_EXIT), NULL);
        saved = save(&transcript, folder, row->rank);
        transcript_clear(&transcript);
        g_array_set_size(kept, 0);
    }
    return saved;
}

int main(int count, char **words)
{
    if (count != 3) {
        fputs("usage: timeline-to-trace CSV DIR\n", stderr);
        return 2;
    }
    g_autoptr(GArray) rows = timeline_read(words[1]);
    struct layout layout = find_layout(rows);
    g_array_sort(rows, by_step_and_rank);
    join_steps(rows, &layout);
    bool saved = write_ranks(rows, &layout, words[2]);
    if (!saved)
        fprintf(stderr, "timeline-to-trace: cannot write a trace in %s\n", words[2]);
    g_hash_table_unref(layout.places);
    return saved ? 0 : 2;
}
