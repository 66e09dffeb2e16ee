#include "analyzers/diagnose/failures.h"

#include "analyzers/diagnose/words.h"
#include "analyzers/model/host.h"

struct standing *standing_of(const struct inquiry *inquiry, const struct rank *rank)
{
    return g_hash_table_lookup(inquiry->standings, rank);
}

struct standing *process_standing(const struct inquiry *inquiry, const struct process *process)
{
    return standing_of(inquiry, process->ranks->pdata[0]);
}

// Where nothing has tied two clocks together, only a wait on one of them measures anything.
int64_t inquiry_outlived(const struct inquiry *inquiry, const struct process *process,
                         const struct process *other, int64_t time)
{
    int64_t since = process_standing(inquiry, process)->waiting_since;
    bool are_aligned = ordering_margin(process, other) < SECOND;
    return MIN(last_seen(process) - time,
               are_aligned ? FOREVER : MAX(last_seen(process) - since, 0));
}

void inquiry_blame(struct inquiry *inquiry, struct finding *finding, GPtrArray *ranks)
{
    g_ptr_array_extend(finding->culprits, ranks, NULL, NULL);
    EACH (struct rank, rank, ranks) {
        struct standing *standing = standing_of(inquiry, rank);
        standing->fault = standing->fault ?: finding;
    }
}

struct finding *inquiry_first_finding(const struct inquiry *inquiry)
{
    struct finding *first = NULL;
    EACH (struct finding, finding, inquiry->diagnosis->findings)
        if (!first || finding->time < first->time)
            first = finding;
    return first;
}

bool inquiry_are_few(const struct inquiry *inquiry, GPtrArray *ranks)
{
    const struct rank *first = ranks->pdata[0];
    return ranks->len <= first->process->ranks->len ||
           2 * (int)ranks->len < inquiry->job->expected_ranks;
}

// A job that gave up on a wait longer than any before it has set its own limit.
static int64_t find_threshold(const struct job *job)
{
    int64_t threshold = stall_threshold(job), least = MAX(SHORTEST_STALL, job->longest_wait);
    EACH (struct rank, rank, job->ranks)
        EACH (struct op, op, rank->pending) {
            int64_t wait = waited_until(op) - waited_since(op);
            if (op->released && op->state == OP_RUNNING && wait > least)
                threshold = MIN(threshold, MAX(least, wait / 2));
        }
    return threshold;
}

static void note_wait(const struct inquiry *inquiry, struct standing *standing, int64_t since,
                      int64_t until)
{
    if (until - since >= inquiry->threshold)
        standing->waiting_since = MIN(standing->waiting_since, since);
}

// Waits of any of a process's ranks or threads can end in the whole process timing out.
static void find_waits(const struct inquiry *inquiry, const struct process *process,
                       struct standing *standing)
{
    // A host that runs ahead has work queued, and blocks, for as long as its GPU makes progress.
    int64_t progress = INT64_MIN;
    EACH (struct rank, rank, process->ranks) {
        int64_t finished = job_time(process, rank->last_finished);
        progress = MAX(progress, finished);
        EACH (struct op, op, rank->pending)
            note_wait(inquiry, standing,
                      op->state == OP_RUNNING ? waited_since(op) : MAX(waited_since(op), finished),
                      waited_until(op));
        if (rank->held_since)
            note_wait(inquiry, standing, job_time(process, rank->held_since), last_seen(process));
    }
    const struct span *last = &process->last_wait;
    note_wait(inquiry, standing, job_time(process, last->end - last->length),
              job_time(process, last->end));
    g_autoptr(GPtrArray) threads = table_values(process->state->threads);
    EACH (struct thread, thread, threads)
        if (thread->call.id)
            note_wait(inquiry, standing, job_time(process, thread->call.time), last_seen(process));
    g_autoptr(GPtrArray) calls = table_values(process->state->blocked);
    EACH (struct blocked_call, call, calls)
        note_wait(inquiry, standing, MAX(job_time(process, call->record.since), progress),
                  call->until ? job_time(process, call->until) : last_seen(process));
    EACH (struct member, member, process->members)
        if (member_joining_until(member))
            note_wait(inquiry, standing, job_time(process, member->joining.since),
                      job_time(process, member_joining_until(member)));
}

static int64_t last_abort(const struct process *process)
{
    int64_t through = 0, first = FOREVER;
    EACH (struct member, member, process->members)
        through = MAX(through, MAX(member->last_through, member->joining.since));
    EACH (struct member, member, process->members)
        if (member->gave_up > through)
            first = MIN(first, job_time(process, member->gave_up));
    return first;
}

static void take_standings(struct inquiry *inquiry, const struct process *process)
{
    struct standing shared = {.waiting_since = FOREVER, .gave_up = last_abort(process)};
    shared.known_until = MIN(last_seen(process), shared.gave_up);
    int64_t echo = saw_peer_fail(process) ? job_time(process, process->first_error.time) : FOREVER;
    shared.known_until = MIN(shared.known_until, echo);
    inquiry->first_echo = MIN(inquiry->first_echo, echo);
    if (process->end.how == END_VANISHED)
        inquiry->first_death = MIN(inquiry->first_death, last_seen(process));
    find_waits(inquiry, process, &shared);
    if (shared.waiting_since != FOREVER)
        inquiry->stalled_at = MIN(inquiry->stalled_at, shared.waiting_since + inquiry->threshold);
    EACH (struct rank, rank, process->ranks) {
        struct standing *standing = g_new(struct standing, 1);
        *standing = shared;
        g_hash_table_insert(inquiry->standings, rank, standing);
    }
}

static void show_victims(struct finding *finding)
{
    g_autoptr(GHashTable) culprits = g_hash_table_new(NULL, NULL);
    EACH (struct rank, rank, finding->culprits)
        g_hash_table_add(culprits, rank);
    for (unsigned i = finding->victims->len; i-- > 0;)
        if (g_hash_table_contains(culprits, finding->victims->pdata[i]))
            g_ptr_array_remove_index_fast(finding->victims, i);
    words_ranks(finding->culprits);
    if (finding->victims->len > 0)
        ADD_LINE(finding->evidence, "victims: %s", words_ranks(finding->victims));
}

static int earliest_first(const void *left, const void *right)
{
    const struct finding *const *a = left, *const *b = right;
    return COMPARE((*a)->time, (*b)->time);
}

void diagnose_failures(struct diagnosis *diagnosis)
{
    g_autoptr(GHashTable) standings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) mismatches = g_hash_table_new(NULL, NULL);
    struct inquiry inquiry = {.diagnosis = diagnosis,
                              .job = diagnosis->job,
                              .threshold = find_threshold(diagnosis->job),
                              .stalled_at = FOREVER,
                              .first_echo = FOREVER,
                              .first_death = FOREVER,
                              .standings = standings,
                              .mismatches = mismatches};
    EACH (struct process, process, inquiry.job->processes)
        take_standings(&inquiry, process);
    // Each of these leaves alone what those before it have explained.
    diagnose_mismatches(&inquiry);
    diagnose_own_errors(&inquiry);
    diagnose_stops(&inquiry);
    diagnose_deaths(&inquiry);
    diagnose_failed_creations(&inquiry);
    diagnose_hangs(&inquiry);
    diagnose_silences(&inquiry);
    diagnose_first_error(&inquiry);
    diagnose_conditions(&inquiry);
    EACH (struct finding, finding, diagnosis->findings)
        show_victims(finding);
    g_ptr_array_sort(diagnosis->findings, earliest_first);
}
