// Does a rank keep its peers waiting? It must cost real time, and far more regularly than chance.
#include <math.h>
#include <string.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/lateness.h"
#include "analyzers/model/statistics.h"

#define SMALLEST_SHARE 0.05    // of the elapsed time
#define SMALLEST_LATENESS 5e-6 // seconds; below this, launch jitter is as large
#define CHANCE_OF_FALSE_BLAME 0.005
#define OUTLIER_SHARE 0.05
#define MOST_OF_LATENESS 0.8
// Less often than this is periodic work, such as a checkpoint, and no fault.
#define LEAST_SHARE_OF_STEPS 0.2

// Without MPS, processes on one GPU take turns of a little over 2 ms.
#define TIME_SLICE 3e-3

struct suspect {
    const struct member *member;
    unsigned last_bin; // of those in the sum
    struct ledger_entry sum;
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

// If ranks are alike, the sum of a rank's excesses over the root of their squares passes t with a
// probability of about exp(-t * t / 2), however heavy their tails. Skewed work favours every rank
// alike, so the typical member is the baseline.
static bool is_significant(const struct ledger_entry *sum, const struct ledger_entry *typical,
                           double threshold)
{
    double excess = sum->excess - fmax(typical->excess, 0);
    return excess >= SMALLEST_SHARE * sum->elapsed && sum->late_count > 0 &&
           sum->late_excess >= SMALLEST_LATENESS * sum->late_count &&
           excess >= threshold * sqrt(fmax(sum->excess_squared, typical->excess_squared));
}

// The collectives that account for most of the lateness, without those that were last by a hair.
static struct ledger_entry worst_collectives(const struct suspect *suspect)
{
    struct ledger_entry worst = {0};
    for (unsigned bin = suspect->last_bin + 1;
         bin-- > 0 && worst.late_excess < MOST_OF_LATENESS * suspect->sum.late_excess;)
        add_entry(&worst, &suspect->member->ledger->bins[bin]);
    return worst;
}

// A step has at least as many collectives as there are signatures, and takes its share of the work.
static bool is_late_in_many_steps(const struct suspect *suspect, const struct ledger_entry *worst)
{
    const struct comm *comm = suspect->member->comm;
    int signatures = 0;
    for (unsigned i = 0; i < G_N_ELEMENTS(comm->signatures); i++)
        signatures += __builtin_popcountll(comm->signatures[i]);
    return worst->late_count * signatures >= LEAST_SHARE_OF_STEPS * suspect->sum.count ||
           worst->late_peers_own >= LEAST_SHARE_OF_STEPS * suspect->sum.peers_own;
}

static struct ledger_entry typical_of(const struct suspect *suspects, unsigned count)
{
    g_autofree double *sums = g_new(double, count);
    g_autofree double *squares = g_new(double, count);
    for (unsigned i = 0; i < count; i++) {
        sums[i] = suspects[i].sum.excess;
        squares[i] = suspects[i].sum.excess_squared;
    }
    return (struct ledger_entry){.excess = median_of_reals(sums, count),
                                 .excess_squared = median_of_reals(squares, count)};
}

static void keep_if_worst(GHashTable *worst, const struct suspect *suspect)
{
    struct suspect *known = g_hash_table_lookup(worst, suspect->member->rank);
    if (!known)
        g_hash_table_insert(worst, suspect->member->rank, known = g_new0(struct suspect, 1));
    if (suspect->sum.excess > known->sum.excess)
        *known = *suspect;
}

// Tries the ledgers without their largest excesses, which are start-up and one-off pauses, and
// whole.
static void examine_comm(const struct comm *comm, double threshold, GHashTable *worst)
{
    g_autofree struct suspect *suspects = g_new0(struct suspect, comm->members->len);
    unsigned count = 0;
    EACH (struct member, member, comm->members)
        if (member->ledger)
            suspects[count++].member = member;
    for (unsigned bin = 0; count > 0 && bin < LEDGER_BINS; bin++) {
        for (unsigned i = 0; i < count; i++) {
            suspects[i].last_bin = bin;
            add_entry(&suspects[i].sum, &suspects[i].member->ledger->bins[bin]);
        }
        struct ledger_entry typical = typical_of(suspects, count);
        for (struct suspect *suspect = suspects; suspect < suspects + count; suspect++) {
            double total = collectives_compared(suspect->member);
            if (total - suspect->sum.count <= fmax(2, OUTLIER_SHARE * total) &&
                is_significant(&suspect->sum, &typical, threshold))
                keep_if_worst(worst, suspect);
        }
    }
}

static const char *seconds(double value)
{
    return words_duration((int64_t)fmin(value * SECOND, (double)FOREVER));
}

// The last of n processes in the rotation trails the mean of the others by n / 2 slices.
static double lateness_from_taking_turns(const struct job *job, const struct rank *rank)
{
    const struct device *own = rank_device(rank);
    int sharers = 1;
    EACH (struct rank, other, job->ranks) {
        const struct device *device = rank_device(other);
        sharers += own && !own->mps && device && other->process != rank->process &&
                   strcmp(device->uuid, own->uuid) == 0;
    }
    return sharers > 1 ? sharers * TIME_SLICE / 2 : 0;
}

static void report(struct diagnosis *diagnosis, const struct suspect *suspect)
{
    const struct ledger_entry *sum = &suspect->sum;
    struct rank *rank = suspect->member->rank;
    struct ledger_entry worst = worst_collectives(suspect);
    const char *typical = seconds(worst.late_excess / worst.late_count);
    bool host = 2 * sum->host_excess > sum->late_excess;
    // A host's waits for its GPU are left out, so turns reach it only through an odd blocking call.
    double from_turns =
        fmin(lateness_from_taking_turns(diagnosis->job, rank), host ? TIME_SLICE : INFINITY);
    if (worst.late_excess / worst.late_count < from_turns) {
        ADD_LINE(diagnosis->notes, "%s is %s late, which taking turns on a shared GPU explains.",
                 words_rank(rank), typical);
        return;
    }
    if (!is_late_in_many_steps(suspect, &worst)) {
        ADD_LINE(
            diagnosis->notes,
            "%s paused %.0f times, for %s on average, as a checkpoint would: %.0f%% of the time.",
            words_rank(rank), worst.late_count, typical, 100 * sum->excess / sum->elapsed);
        return;
    }
    bool from_host_times = suspect->member->ledger->from_host_times;
    struct finding *finding =
        diagnosis_add(diagnosis, host ? CAUSE_LATE_HOST : CAUSE_SLOW_GPU,
                      from_host_times ? POSSIBLE : LIKELY, 0, "%s keeps its peers waiting: its %s.",
                      words_rank(rank), host ? "host is late" : "GPU is late");
    g_ptr_array_add(finding->culprits, rank);
    ADD_LINE(finding->evidence,
             "last to %.0f of %.0f collectives on communicator %d, by %s on average",
             worst.late_count, sum->count, suspect->member->comm->number, typical);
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
