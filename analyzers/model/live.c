#include "analyzers/model/live.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzers/model/grouping.h"
#include "analyzers/model/ranks.h"
#include "analyzers/model/reading.h"
#include "analyzers/model/survey.h"
#include "analyzers/read/inputs.h"

// How long the frames that define a communicator's other members are waited for.
#define MEMBERS_PATIENCE (5 * SECOND)
// Even an idle process writes a frame every second.
#define HEARTBEAT (1500 * MILLISECOND)
#define FILE_CLOCK_ERROR (300 * SECOND)

struct followed {
    struct process *process;
    struct source_reader *survey;
    int64_t last_heard;
};

struct changes {
    bool regroup; // there are new processes or communicators
    bool rebuild; // the open model cannot take them in
};

static void start_survey(struct live *live, struct followed *followed, const struct source *source)
{
    followed->process = process_new(source);
    followed->survey = source_open(source, true);
    followed->survey->follows = true;
    followed->survey->horizon = UINT64_MAX;
    g_hash_table_insert(live->by_process, KEY(source->process), followed);
}

static void end_survey(struct followed *followed)
{
    source_close(followed->survey);
    process_free(followed->process);
}

static struct followed *followed_of(const struct live *live, const struct process *process)
{
    return g_hash_table_lookup(live->by_process, KEY(process->source->process));
}

struct live *live_new(const char *directory, int64_t patience)
{
    struct live *live = g_new(struct live, 1);
    *live = (struct live){.problems = g_ptr_array_new_with_free_func(g_free),
                          .passing = g_ptr_array_new_with_free_func(g_free),
                          .jobs = g_ptr_array_new(),
                          .directory = g_strdup(directory),
                          .patience = patience,
                          .followed = g_ptr_array_new_with_free_func(g_free),
                          .by_process = g_hash_table_new(NULL, NULL)};
    live->inputs = inputs_new(live->problems);
    return live;
}

void live_free(struct live *live)
{
    g_clear_pointer(&live->reading, reading_abandon);
    g_clear_pointer(&live->job, job_free);
    g_ptr_array_unref(live->jobs);
    EACH (struct followed, followed, live->followed)
        end_survey(followed);
    g_ptr_array_unref(live->followed);
    g_hash_table_unref(live->by_process);
    inputs_free(live->inputs);
    g_ptr_array_unref(live->problems);
    g_ptr_array_unref(live->passing);
    g_free(live->directory);
    g_free(live);
}

// So that a trace which stopped long ago is not waited for.
static bool was_written_lately(const struct live *live, const struct source *source)
{
    const GArray *segments = source->segments;
    struct stat file;
    return segments->len == 0 ||
           stat(g_array_index(segments, struct source_segment, segments->len - 1).path, &file) ||
           file.st_mtime > time(NULL) - (live->patience + FILE_CLOCK_ERROR) / SECOND;
}

static bool is_silent(const struct live *live, const struct followed *followed)
{
    return !followed->process->source->spool && !followed->survey->ended &&
           live_now() - followed->last_heard >= live->patience;
}

static bool is_running(const struct live *live, const struct followed *followed)
{
    const struct spool *spool = followed->process->source->spool;
    return !followed->survey->ended && (spool ? !spool->abandoned : !is_silent(live, followed));
}

static void survey(struct followed *followed, struct changes *changes)
{
    uint64_t frames = followed->survey->next_sequence;
    if (!followed->survey->ended)
        changes->regroup |= survey_continue(followed->process, followed->survey);
    if (followed->survey->next_sequence == frames)
        return;
    followed->last_heard = live_now();
    // It had been given up as silent.
    changes->rebuild |= followed->process->exhausted;
}

static void follow_new_sources(struct live *live, GPtrArray *sources, struct changes *changes)
{
    while (live->followed->len < sources->len) {
        const struct source *source = sources->pdata[live->followed->len];
        struct followed *followed = g_new0(struct followed, 1);
        g_ptr_array_add(live->followed, followed);
        start_survey(live, followed, source);
        survey(followed, changes);
        followed->last_heard = live_now() - (was_written_lately(live, source) ? 0 : live->patience);
    }
}

static void regroup(struct live *live)
{
    g_autoptr(GPtrArray) surveyed = g_ptr_array_new();
    EACH (struct followed, followed, live->followed)
        if (followed->process->started)
            g_ptr_array_add(surveyed, followed->process);
    g_ptr_array_unref(live->jobs);
    live->jobs = grouping_sort(surveyed);
}

// Where the job with that process is in `jobs`, or -1.
static int index_of_job(const struct live *live, const struct process *process)
{
    for (unsigned i = 0; i < live->jobs->len; i++)
        if (g_ptr_array_find(((struct job *)live->jobs->pdata[i])->processes, process, NULL))
            return (int)i;
    return -1;
}

// Reading has changed the processes, so they are surveyed afresh.
static void close_model(struct live *live)
{
    g_clear_pointer(&live->reading, reading_abandon);
    g_autoptr(GPtrArray) processes = g_ptr_array_ref(live->job->processes);
    g_clear_pointer(&live->job, job_free);
    EACH (struct process, process, processes) {
        struct followed *followed = followed_of(live, process);
        const struct source *source = process->source;
        bool follows = followed->survey->follows;
        end_survey(followed);
        start_survey(live, followed, source);
        followed->survey->follows = follows;
        survey_continue(followed->process, followed->survey);
    }
    regroup(live);
}

static void open_model(struct live *live, unsigned index)
{
    live->job = job_new();
    g_ptr_array_set_free_func(live->job->processes, NULL);
    g_ptr_array_extend(live->job->processes, ((struct job *)live->jobs->pdata[index])->processes,
                       NULL, NULL);
    ranks_build(live->job);
    live->reading = reading_open(live->job);
}

static bool has_same_processes(const struct job *a, const struct job *b)
{
    return a->processes->len == b->processes->len &&
           memcmp(a->processes->pdata, b->processes->pdata, a->processes->len * sizeof(void *)) ==
               0;
}

static void take_in(struct live *live, struct changes changes)
{
    regroup(live);
    int index = 0;
    if (live->job) {
        const struct followed *first = followed_of(live, live->job->processes->pdata[0]);
        index = MAX(index_of_job(live, first->process), 0);
        if (changes.rebuild || !has_same_processes(live->job, live->jobs->pdata[index]) ||
            !ranks_extend(live->job)) {
            close_model(live);
            index = MAX(index_of_job(live, first->process), 0);
        }
    }
    if (!live->job && live->jobs->len > 0)
        open_model(live, index);
    // It is judged once more before the newest takes its place.
    live->is_superseded = index > 0;
}

// Matching fixes a communicator's members, so it waits a little for those not yet heard of.
static bool awaits_members(const struct job *job)
{
    EACH (struct comm, comm, job->comms)
        if ((int)comm->members->len < comm->size && g_hash_table_size(comm->channels) == 0)
            return true;
    return false;
}

static void advance(struct live *live)
{
    for (unsigned i = 0; i < live->job->processes->len; i++) {
        const struct followed *followed = followed_of(live, live->job->processes->pdata[i]);
        struct source_reader *reader = reading_reader(live->reading, i);
        if (!reader)
            continue;
        reader->follows = true;
        reader->horizon = followed->survey->next_sequence;
        // Its peers' operations would otherwise pile up, waiting for its own.
        reader->exhausted = is_silent(live, followed) && reader->caught_up &&
                            reader->next_sequence >= reader->horizon;
    }
    reading_advance(live->reading);
}

void live_update(struct live *live)
{
    struct changes changes = {.regroup = live->is_superseded};
    if (live->is_superseded) {
        close_model(live);
        live->attempt++;
    }
    g_ptr_array_set_size(live->passing, 0);
    GPtrArray *sources =
        inputs_search(live->inputs, (char *[]){live->directory, NULL}, live->passing);
    EACH (struct followed, followed, live->followed)
        survey(followed, &changes);
    follow_new_sources(live, sources, &changes);
    if (changes.regroup || changes.rebuild) {
        take_in(live, changes);
        bool awaits = live->job && awaits_members(live->job);
        live->held_until = !awaits ? 0 : live->held_until ?: live_now() + MEMBERS_PATIENCE;
    }
    live->running = 0;
    EACH (struct followed, followed, live->followed)
        live->running += is_running(live, followed);
    if (live->job && live_now() >= live->held_until) {
        live->held_until = 0;
        advance(live);
    }
}

// A survey skips the frames that say how far the rings are drained, and would read them all.
static void share_cursors(const struct live *live)
{
    for (unsigned i = 0; i < live->job->processes->len; i++) {
        struct source_reader *survey = followed_of(live, live->job->processes->pdata[i])->survey;
        const struct source_reader *reader = reading_reader(live->reading, i);
        if (reader && reader->next_sequence == survey->next_sequence)
            memcpy(survey->cursors, reader->cursors, sizeof survey->cursors);
    }
}

static bool is_out_of_reach(const struct process *process)
{
    return !process->source->spool && !process->end.how;
}

// With no spool to ask, traces that grow in step show that the job runs, so a stall may yet end.
// Once one lags, they are judged as a report would judge them.
static void mark_running(const struct live *live)
{
    int64_t latest = INT64_MIN;
    EACH (struct process, process, live->job->processes)
        latest = MAX(latest, job_time(process, process->coverage.alive_until));
    EACH (struct process, process, live->job->processes)
        if (is_out_of_reach(process) &&
            (is_silent(live, followed_of(live, process)) ||
             latest - job_time(process, process->coverage.complete_until) >= HEARTBEAT))
            return;
    EACH (struct process, process, live->job->processes)
        process->coverage.running |= is_out_of_reach(process);
}

void live_conclude(struct live *live)
{
    struct changes changes = {0};
    if (live->job)
        share_cursors(live);
    EACH (struct followed, followed, live->followed) {
        followed->survey->follows = false;
        survey(followed, &changes);
    }
    if (changes.regroup || changes.rebuild)
        take_in(live, changes);
    if (!live->job)
        return;
    reading_conclude(live->reading);
    mark_running(live);
    live->jobs->pdata[MAX(index_of_job(live, live->job->processes->pdata[0]), 0)] = live->job;
}
