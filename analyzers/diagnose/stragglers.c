// Does a rank keep its peers waiting? It must cost real time, and far more regularly than chance.
#include <math.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/lateness.h"

#define SMALLEST_SHARE 0.05    // of the elapsed time
#define SMALLEST_LATENESS 5e-6 // seconds; below this, launch jitter is as large
#define CHANCE_OF_FALSE_BLAME 0.005
#define OUTLIER_SHARE 0.05
// Less often than this is periodic work, such as a checkpoint, and no fault.
#define LEAST_SHARE_OF_STEPS 0.25

struct suspect {
    const struct member *member;
    struct ledger_entry sum;
    bool periodic;
};

static void add_entry(struct ledger_entry *sum, const struct ledger_entry *entry)
{
    sum->count += entry->count;
    sum->excess += entry->excess;
    sum->excess_squared += entry->excess_squared;
    sum->elapsed += entry->elapsed;
    sum->peers_own += entry->peers_own;
    sum->late_count += entry->late_count;
    sum->late_peers_own += entry->late_peers_own;
    sum->late_excess += entry->late_excess;
    sum->host_excess += entry->host_excess;
}

static double collectives_compared(const struct member *member)
{
    double count = 0;
    for (unsigned bin = 0; member->ledger && bin < LEDGER_BINS; bin++)
        count += member->ledger->bins[bin].count;
    return count;
}

// If ranks are alike, excesses are as often negative, and the sum over the root of the squares
// passes t with a probability of about exp(-t * t / 2), however heavy their tails.
static bool is_significant(const struct ledger_entry *sum, double threshold)
{
    return sum->excess >= SMALLEST_SHARE * sum->elapsed && sum->late_count > 0 &&
           sum->late_excess >= SMALLEST_LATENESS * sum->late_count &&
           sum->excess >= threshold * sqrt(sum->excess_squared);
}

// A step has at least as many collectives as there are signatures, and takes its share of the work.
static bool is_late_in_most_steps(const struct ledger_entry *sum, const struct comm *comm)
{
    int signatures = 0;
    for (unsigned i = 0; i < G_N_ELEMENTS(comm->signatures); i++)
        signatures += __builtin_popcountll(comm->signatures[i]);
    return sum->late_count * signatures >= LEAST_SHARE_OF_STEPS * sum->count ||
           sum->late_peers_own >= LEAST_SHARE_OF_STEPS * sum->peers_own;
}

// Tries the whole ledger, and then without its largest excesses: start-up and one-off pauses.
static bool examine(const struct member *member, double threshold, struct suspect *suspect)
{
    double total = collectives_compared(member);
    struct ledger_entry sum = {0};
    bool found = false;
    for (unsigned bin = 0; bin < LEDGER_BINS; bin++) {
        add_entry(&sum, &member->ledger->bins[bin]);
        if (total - sum.count <= fmax(2, OUTLIER_SHARE * total) &&
            is_significant(&sum, threshold)) {
            *suspect = (struct suspect){member, sum, !is_late_in_most_steps(&sum, member->comm)};
            found = true;
        }
    }
    return found;
}

static void examine_comm(const struct comm *comm, double threshold, GHashTable *worst)
{
    g_autoptr(GArray) suspects = g_array_new(false, false, sizeof(struct suspect));
    EACH (struct member, member, comm->members) {
        struct suspect suspect;
        if (member->ledger && examine(member, threshold, &suspect))
            g_array_append_val(suspects, suspect);
    }
    // If most ranks are late, then a few are early.
    for (unsigned i = 0; 2 * suspects->len <= comm->members->len && i < suspects->len; i++) {
        const struct suspect *suspect = &g_array_index(suspects, struct suspect, i);
        struct suspect *known = g_hash_table_lookup(worst, suspect->member->rank);
        if (!known)
            g_hash_table_insert(worst, suspect->member->rank, known = g_new0(struct suspect, 1));
        if (suspect->sum.excess > known->sum.excess)
            *known = *suspect;
    }
}

static const char *seconds(double value)
{
    return words_duration((int64_t)fmin(value * SECOND, FOREVER));
}

static void report(struct diagnosis *diagnosis, const struct suspect *suspect)
{
    const struct ledger_entry *sum = &suspect->sum;
    struct rank *rank = suspect->member->rank;
    const char *typical = seconds(sum->late_excess / sum->late_count);
    if (suspect->periodic) {
        ADD_LINE(
            diagnosis->notes,
            "%s paused %.0f times, for %s on average, as a checkpoint would: %.0f%% of the time.",
            words_rank(rank), sum->late_count, typical, 100 * sum->excess / sum->elapsed);
        return;
    }
    bool from_host_times = suspect->member->ledger->from_host_times;
    bool host = 2 * sum->host_excess > sum->late_excess;
    struct finding *finding =
        diagnosis_add(diagnosis, host ? CAUSE_LATE_HOST : CAUSE_SLOW_GPU,
                      from_host_times ? POSSIBLE : LIKELY, 0, "%s keeps its peers waiting: its %s.",
                      words_rank(rank), host ? "host is late" : "GPU is late");
    g_ptr_array_add(finding->culprits, rank);
    ADD_LINE(finding->evidence,
             "last to %.0f of %.0f collectives on communicator %d, by %s on average",
             sum->late_count, sum->count, suspect->member->comm->number, typical);
    if (from_host_times)
        ADD_LINE(finding->evidence, "judged from host times alone");
    else if (host)
        ADD_LINE(finding->evidence, "it makes the call later than its peers do");
    else
        ADD_LINE(finding->evidence, "its host enqueued on time; the work before took longer");
    ADD_LINE(finding->evidence, "cost so far: %s of %s", seconds(sum->excess),
             seconds(sum->elapsed));
    double share = fmin(sum->excess / sum->elapsed, 0.999);
    diagnosis->slowdown = fmax(diagnosis->slowdown, 1 / (1 - share));
}

static int costliest_first(const void *left, const void *right)
{
    const struct suspect *const *a = left, *const *b = right;
    return COMPARE((*b)->sum.excess, (*a)->sum.excess);
}

void diagnose_stragglers(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    double threshold = sqrt(2 * log(job->ranks->len / CHANCE_OF_FALSE_BLAME));
    double most_compared = 0;
    g_autoptr(GHashTable) worst = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    EACH (struct comm, comm, job->comms) {
        examine_comm(comm, threshold, worst);
        EACH (struct member, member, comm->members)
            most_compared = fmax(most_compared, collectives_compared(member));
    }
    if (most_compared >= threshold * threshold)
        diagnosis->slowdown = 1;
    else if (diagnosis->findings->len == 0 && job->ranks->len > 1)
        ADD_LINE(diagnosis->notes,
                 "Stragglers were not judged: that takes %.0f comparable all-reduces, all-gathers "
                 "or reduce-scatters, and the trace has %.0f.",
                 ceil(threshold * threshold), most_compared);

    g_autoptr(GPtrArray) suspects = g_ptr_array_new();
    EACH (struct rank, rank, job->ranks)
        if (g_hash_table_contains(worst, rank))
            g_ptr_array_add(suspects, g_hash_table_lookup(worst, rank));
    g_ptr_array_sort(suspects, costliest_first);
    EACH (struct suspect, suspect, suspects)
        report(diagnosis, suspect);
}
