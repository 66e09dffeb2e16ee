// Which error came first? Some are a rank's own doing; the rest may only echo a peer's failure.
#include <inttypes.h>
#include <string.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/words.h"

// Docker's default, which NCCL's buffers soon fill.
#define SMALL_SHM (64 << 20)

enum {
    RESULT_SYSTEM_ERROR = 2,
    RESULT_REMOTE_ERROR = 6,
};

static const struct error *first_of(const struct process *process)
{
    const struct error *nccl = &process->first_error, *gpu = &process->gpu_error;
    // A dead GPU fails NCCL's calls too, perhaps before the poller sees it.
    bool gpu_leads = !nccl->time || gpu->time < nccl->time || nccl->result == RESULT_CUDA_ERROR;
    return gpu->time && gpu_leads ? gpu : nccl;
}

static int64_t time_of(const struct process *process)
{
    return job_time(process, first_of(process)->time);
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(time_of(*(struct process *const *)left),
                   time_of(*(struct process *const *)right));
}

static GPtrArray *processes_with_errors(const struct job *job)
{
    GPtrArray *processes = g_ptr_array_new();
    EACH (struct process, process, job->processes)
        if (first_of(process)->time)
            g_ptr_array_add(processes, process);
    g_ptr_array_sort(processes, earliest_first);
    return processes;
}

static const char *words_first_error(const struct process *process)
{
    const struct error *error = first_of(process);
    return error == &process->gpu_error
               ? words_format("error %" PRId64 ", from %s", error->result, error->where)
               : words_error(error);
}

// -1 if it was not recorded.
static int64_t free_shm(const struct process *process)
{
    const char *text = g_hash_table_lookup(process->facts[FACT_HOST], "shm-free");
    gint64 bytes;
    return text && g_ascii_string_to_signed(text, 10, 0, INT64_MAX, &bytes, NULL) ? bytes : -1;
}

static enum cause cause_of(const struct process *process)
{
    const struct error *error = first_of(process);
    if (error == &process->gpu_error)
        return CAUSE_GPU_ERROR;
    const char *message = error->message ?: "";
    bool names_shm = strstr(message, "/dev/shm") || strstr(message, "shared memory");
    bool is_small = free_shm(process) >= 0 && free_shm(process) <= SMALL_SHM;
    if (error->result == RESULT_SYSTEM_ERROR && (names_shm || (is_small && !*message)))
        return CAUSE_SHM_FULL;
    return error->in_creation ? CAUSE_INIT_FAILED : CAUSE_NCCL_ERROR;
}

static void describe_error(struct finding *finding, const struct process *process)
{
    const struct rank *rank = process->ranks->pdata[0];
    const char *message = process->first_error.message;
    if (message && *message)
        ADD_LINE(finding->evidence, "NCCL's message on rank %d: %s", rank->number, message);
    if (process->first_error.result == RESULT_SYSTEM_ERROR && free_shm(process) >= 0)
        ADD_LINE(finding->evidence, "/dev/shm on %s had %.1f MiB free", process->host,
                 (double)free_shm(process) / (1 << 20));
}

// Where most ranks have the same error, none of them is at fault.
static void report_own(struct inquiry *inquiry, GPtrArray *processes)
{
    const struct process *first = processes->pdata[0];
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    EACH (struct process, process, processes)
        g_ptr_array_extend(ranks, process->ranks, NULL, NULL);
    // Whoever comes last finds /dev/shm full.
    bool few = inquiry_are_few(inquiry, ranks) && cause_of(first) != CAUSE_SHM_FULL;
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, cause_of(first), few ? CERTAIN : LIKELY, time_of(first),
                      "%s got %s.", words_who(ranks), words_first_error(first));
    inquiry_blame(inquiry, finding, ranks);
    if (!few)
        g_ptr_array_set_size(finding->culprits, 0);
    describe_error(finding, first);
}

// No wait for a peer ends in these. A creation takes a while before it runs out of memory, and a
// GPU that has failed in the job's own kernel, and so never starts NCCL's, can be slow to say so.
static bool is_no_time_out(const struct process *process)
{
    const struct error *error = first_of(process);
    if (error != &process->gpu_error)
        return error->in_creation && error->result == RESULT_CUDA_ERROR;
    EACH (struct rank, rank, process->ranks)
        EACH (struct op, op, rank->pending)
            if (op->state != OP_QUEUED)
                return false;
    return true;
}

// Aborts, truncated messages and a dead neighbour's memory all end in errors that look local.
static bool is_consequence(const struct inquiry *inquiry, const struct process *process)
{
    const struct standing *standing = process_standing(inquiry, process);
    const struct finding *first = inquiry_first_finding(inquiry);
    if (standing->fault || standing->gave_up < time_of(process) ||
        (standing->waiting_since < time_of(process) - inquiry->threshold &&
         !is_no_time_out(process)))
        return true;
    return first && first->time < time_of(process) && first_of(process) != &process->gpu_error;
}

static bool has_own_error(const struct process *process)
{
    return first_of(process) == &process->gpu_error || error_is_own_doing(first_of(process));
}

// A host's name to the first of its processes to end.
static GHashTable *first_ends_by_host(const struct job *job)
{
    GHashTable *firsts = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct process, process, job->processes) {
        const struct process *first = g_hash_table_lookup(firsts, process->host);
        if (process->end.how && (!first || last_seen(process) < last_seen(first)))
            g_hash_table_insert(firsts, process->host, process);
    }
    return firsts;
}

void diagnose_own_errors(struct inquiry *inquiry)
{
    if (job_ended_well(inquiry->job) && inquiry->stalled_at == FOREVER)
        return;
    g_autoptr(GPtrArray) processes = processes_with_errors(inquiry->job);
    g_autoptr(GHashTable) first_ends = first_ends_by_host(inquiry->job);
    GPtrArray *by_cause[CAUSE_COUNT] = {0};
    EACH (struct process, process, processes) {
        const struct process *gone = g_hash_table_lookup(first_ends, process->host);
        // A job may yet handle a refused call.
        bool may_pass = process->coverage.running && inquiry->stalled_at == FOREVER &&
                        cause_of(process) == CAUSE_NCCL_ERROR;
        if (!has_own_error(process) || may_pass || is_consequence(inquiry, process) ||
            (gone && gone != process && last_seen(gone) < time_of(process) &&
             !first_of(gone)->time))
            continue;
        GPtrArray **same = &by_cause[cause_of(process)];
        g_ptr_array_add(*same = *same ?: g_ptr_array_new(), process);
    }
    for (unsigned cause = 0; cause < CAUSE_COUNT; cause++) {
        g_autoptr(GPtrArray) same = by_cause[cause];
        if (same)
            report_own(inquiry, same);
    }
}

// A peer's failure can also reach a creation as a system error, but then that peer shows first.
static bool failed_alone(const struct inquiry *inquiry, GPtrArray *processes)
{
    const struct process *first = processes->pdata[0];
    const struct process *second = processes->len > 1 ? processes->pdata[1] : NULL;
    return first_of(first)->in_creation && first_of(first)->result != RESULT_REMOTE_ERROR &&
           !is_consequence(inquiry, first) && inquiry->stalled_at != FOREVER &&
           (!second || time_of(second) - time_of(first) > ordering_margin(first, second));
}

void diagnose_failed_creations(struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) processes = processes_with_errors(inquiry->job);
    g_autoptr(GPtrArray) failed = g_ptr_array_new();
    EACH (struct process, process, processes)
        if (cause_of(process) == CAUSE_SHM_FULL && !process_standing(inquiry, process)->fault &&
            (process->first_error.message || !is_consequence(inquiry, process)))
            g_ptr_array_add(failed, process);
    if (failed->len == 0 && processes->len > 0 && failed_alone(inquiry, processes))
        g_ptr_array_add(failed, processes->pdata[0]);
    if (failed->len > 0)
        report_own(inquiry, failed);
}

static void describe_followers(const struct inquiry *inquiry, struct finding *finding,
                               GPtrArray *processes)
{
    g_autoptr(GPtrArray) errors = g_ptr_array_new();
    g_autoptr(GPtrArray) aborts = g_ptr_array_new();
    EACH (struct process, process, processes)
        if (process != processes->pdata[0] && !process_standing(inquiry, process)->fault)
            g_ptr_array_extend(errors, process->ranks, NULL, NULL);
    EACH (struct rank, rank, inquiry->job->ranks)
        if (standing_of(inquiry, rank)->gave_up != FOREVER && !standing_of(inquiry, rank)->fault)
            g_ptr_array_add(aborts, rank);
    if (errors->len > 0)
        ADD_LINE(finding->evidence, "errors followed on %s", words_ranks(errors));
    if (aborts->len > 0)
        ADD_LINE(finding->evidence, "aborts followed on %s", words_ranks(aborts));
    g_ptr_array_extend(finding->victims, errors, NULL, NULL);
    g_ptr_array_extend(finding->victims, aborts, NULL, NULL);
}

static void note_handled_error(const struct inquiry *inquiry)
{
    EACH (struct rank, rank, inquiry->job->ranks) {
        if (rank->process->handled_error.time) {
            ADD_LINE(inquiry->diagnosis->notes, "%s got %s, and carried on.", words_rank(rank),
                     words_error(&rank->process->handled_error));
            return;
        }
    }
}

// True if every rank is known to have been there and well when the process got its error.
static bool all_were_well(const struct inquiry *inquiry, const struct process *first)
{
    EACH (struct process, process, inquiry->job->processes) {
        int64_t doubt = ordering_margin(first, process) - ORDERING_MARGIN;
        // Clocks drift apart in a long stall, so a watchdog's kill can seem to follow its echo.
        if (inquiry->stalled_at < time_of(first) && !first_of(process)->time &&
            (process_crashed(process) || process->end.how == END_EXIT ||
             process_standing(inquiry, process)->gave_up != FOREVER))
            doubt += SECOND;
        if (process != first &&
            process_standing(inquiry, process)->known_until - doubt <= time_of(first))
            return false;
    }
    return (int)inquiry->job->ranks->len == inquiry->job->expected_ranks;
}

// Those that a cancellation reaches last see their connections close.
static bool followed_cancellation(const struct inquiry *inquiry, const struct process *first)
{
    int64_t earliest = FOREVER, latest = INT64_MIN;
    EACH (struct process, process, inquiry->job->processes) {
        latest = MAX(latest, last_seen(process));
        if (process->end.how == END_VANISHED && !first_of(process)->time)
            earliest = MIN(earliest, last_seen(process));
    }
    return earliest < time_of(first) + ORDERING_MARGIN / 10 && latest - earliest < SHORTEST_STALL &&
           inquiry->stalled_at == FOREVER;
}

// The first to see an error is at one end of what failed, unless it saw another rank go.
static struct finding *report_first(struct inquiry *inquiry, const struct process *first)
{
    const char *sentence =
        words_format("%s was the first to get an error: %s.", words_rank(first->ranks->pdata[0]),
                     words_first_error(first));
    struct finding *finding = inquiry_first_finding(inquiry);
    if (finding && process_standing(inquiry, first)->fault && finding_is(finding, "error"))
        return finding;
    if (job_ended_well(inquiry->job) || (has_own_error(first) && first->coverage.running) ||
        (!finding && followed_cancellation(inquiry, first))) {
        ADD_LINE(inquiry->diagnosis->notes, "%s", sentence);
        return finding;
    }
    if (finding && finding->time - time_of(first) <= SHORTEST_STALL + first->clock_error) {
        ADD_LINE(finding->evidence, "%s", sentence);
        g_ptr_array_extend(finding->victims, first->ranks, NULL, NULL);
    } else {
        bool is_suspect = !first->first_error.in_creation && all_were_well(inquiry, first);
        finding = diagnosis_add(inquiry->diagnosis, cause_of(first), is_suspect ? POSSIBLE : LIKELY,
                                time_of(first), "%s", sentence);
        if (is_suspect)
            inquiry_blame(inquiry, finding, first->ranks);
        EACH (struct rank, rank, inquiry->job->ranks)
            if (rank->stuck && inquiry->diagnosis->findings->len == 1)
                g_ptr_array_add(finding->victims, rank);
    }
    describe_error(finding, first);
    return finding;
}

void diagnose_first_error(struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) processes = processes_with_errors(inquiry->job);
    struct finding *finding = processes->len > 0 ? report_first(inquiry, processes->pdata[0])
                                                 : inquiry_first_finding(inquiry);
    if (finding)
        describe_followers(inquiry, finding, processes);
    note_handled_error(inquiry);
}
