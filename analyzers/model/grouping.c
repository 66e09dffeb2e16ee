#include "analyzers/model/grouping.h"

#include "analyzers/model/identity.h"
#include "analyzers/model/survey.h"
#include "tracer/format/hash.h"
#include "tracer/format/launcher.h"

// Host clocks are not aligned yet, so lifetimes are compared loosely.
#define CLOCK_SLACK (5 * SECOND)

// Processes that share something which only one attempt can share.
struct circle {
    unsigned first;
    int64_t alive_until;
    GHashTable *seats; // the ranks taken
};

struct grouping {
    GPtrArray *processes;
    unsigned *leader;
    GHashTable *circles;
};

char *grouping_launcher_ids(const struct process *process)
{
    const char *variables[] = {LAUNCHER_JOB_VARIABLES};
    GString *ids = g_string_new("");
    for (unsigned i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *value = g_hash_table_lookup(process->facts[FACT_LAUNCHER], variables[i]);
        if (value)
            g_string_append_printf(ids, "%s%s=%s", ids->len ? " " : "", variables[i], value);
    }
    return g_string_free(ids, false);
}

static unsigned leader_of(struct grouping *grouping, unsigned index)
{
    while (grouping->leader[index] != index)
        index = grouping->leader[index] = grouping->leader[grouping->leader[index]];
    return index;
}

static void free_circle(struct circle *circle)
{
    g_hash_table_unref(circle->seats);
    g_free(circle);
}

// A seat that is taken means a new attempt with the same ids, and so a new circle.
static void join(struct grouping *grouping, unsigned index, uint64_t key, int64_t seat,
                 bool must_overlap)
{
    const struct process *process = grouping->processes->pdata[index];
    struct circle *circle = g_hash_table_lookup(grouping->circles, KEY(key));
    if (!circle || (seat >= 0 && g_hash_table_contains(circle->seats, KEY(seat))) ||
        (must_overlap && process->started - CLOCK_SLACK > circle->alive_until)) {
        circle = g_new(struct circle, 1);
        *circle = (struct circle){index, 0, g_hash_table_new(NULL, NULL)};
        g_hash_table_insert(grouping->circles, KEY(key), circle);
    }
    g_hash_table_add(circle->seats, KEY(seat));
    circle->alive_until = MAX(circle->alive_until, process->coverage.alive_until);
    grouping->leader[leader_of(grouping, index)] = leader_of(grouping, circle->first);
}

static void join_circles(struct grouping *grouping, unsigned index)
{
    const struct process *process = grouping->processes->pdata[index];
    if (process->source->dump) {
        join(grouping, index, process->source->dump->set->key, -1, false);
        return;
    }
    g_autofree char *ids = grouping_launcher_ids(process);
    // A static NCCL shows no communicator, so all that its ranks share is their time.
    bool is_static = process->members->len == 0;
    int64_t launcher_rank = process_launcher_rank(process);
    if (is_static || (*ids && launcher_rank >= 0))
        join(grouping, index, *ids ? hash_mix(0, g_str_hash(ids)) : 0, launcher_rank, true);
    // Only these are known before the communicator is ready, and the rest descend from them.
    EACH (struct member, member, process->members)
        if (member->identity && (!member->parent || member->record.origin == ORIGIN_GROW))
            join(grouping, index, member->identity, member->record.rank, false);
}

static int oldest_first(const void *left, const void *right)
{
    const struct process *const *a = left, *const *b = right;
    return COMPARE((*a)->started, (*b)->started)
               ?: COMPARE((*a)->source->process, (*b)->source->process);
}

static int newest_job_first(const void *left, const void *right)
{
    const struct job *const *a = left, *const *b = right;
    return oldest_first((*b)->processes->pdata, (*a)->processes->pdata);
}

static bool communicates(const struct process *process)
{
    return process->members->len > 0 || process->has_kernels;
}

// A launcher that only asks for a unique id is no rank, and no job of its own.
static GPtrArray *ranks_among(GPtrArray *surveyed)
{
    GPtrArray *processes = g_ptr_array_new();
    EACH (struct process, process, surveyed)
        if (communicates(process))
            g_ptr_array_add(processes, process);
    if (processes->len == 0)
        g_ptr_array_extend(processes, surveyed, NULL, NULL);
    g_ptr_array_sort(processes, oldest_first);
    return processes;
}

GPtrArray *grouping_sort(GPtrArray *surveyed)
{
    g_autoptr(GPtrArray) processes = ranks_among(surveyed);
    identity_assign(processes);
    g_autofree unsigned *leader = g_new(unsigned, processes->len);
    g_autoptr(GHashTable) circles =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_circle);
    struct grouping grouping = {processes, leader, circles};
    for (unsigned i = 0; i < processes->len; i++) {
        leader[i] = i;
        join_circles(&grouping, i);
    }

    GPtrArray *jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_free);
    g_autofree struct job **job_of = g_new0(struct job *, processes->len);
    for (unsigned i = 0; i < processes->len; i++) {
        struct job **job = &job_of[leader_of(&grouping, i)];
        if (!*job) {
            g_ptr_array_add(jobs, *job = job_new());
            g_ptr_array_set_free_func((*job)->processes, NULL);
        }
        g_ptr_array_add((*job)->processes, processes->pdata[i]);
    }
    g_ptr_array_sort(jobs, newest_job_first);
    return jobs;
}

GPtrArray *grouping_find_jobs(GPtrArray *sources)
{
    g_autoptr(GPtrArray) surveyed = g_ptr_array_new();
    EACH (struct source, source, sources)
        g_ptr_array_add(surveyed, survey_process(source));
    GPtrArray *jobs = grouping_sort(surveyed);
    g_autoptr(GHashTable) placed = g_hash_table_new(NULL, NULL);
    EACH (struct job, job, jobs) {
        g_ptr_array_set_free_func(job->processes, (GDestroyNotify)process_free);
        EACH (struct process, process, job->processes)
            g_hash_table_add(placed, process);
    }
    EACH (struct process, process, surveyed)
        if (!g_hash_table_contains(placed, process))
            process_free(process);
    return jobs;
}
