// Did ranks disagree on an operation?
#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/matching.h"
#include "analyzers/model/nccl_terms.h"

enum {
    CAMPS_SHOWN = 6
};

// Ranks that agree with each other.
struct camp {
    const struct op *op;
    GPtrArray *ranks;
};

static void free_camp(struct camp *camp)
{
    g_ptr_array_unref(camp->ranks);
    g_free(camp);
}

static int largest_first(const void *left, const void *right)
{
    const struct camp *const *a = left, *const *b = right;
    return COMPARE((*b)->ranks->len, (*a)->ranks->len)
               ?: rank_compare((*a)->ranks->pdata, (*b)->ranks->pdata);
}

static GPtrArray *split_into_camps(const GArray *ops)
{
    GPtrArray *camps = g_ptr_array_new_with_free_func((GDestroyNotify)free_camp);
    for (unsigned i = 0; i < ops->len; i++) {
        const struct op *op = &g_array_index(ops, struct op, i);
        struct camp *home = NULL;
        EACH (struct camp, camp, camps)
            home = matching_agree(camp->op, op) ? camp : home;
        if (!home) {
            g_ptr_array_add(camps, home = g_new(struct camp, 1));
            *home = (struct camp){op, g_ptr_array_new()};
        }
        g_ptr_array_add(home->ranks, op->member->rank);
    }
    g_ptr_array_sort(camps, largest_first);
    return camps;
}

static const char *const subjects[CAUSE_COUNT] = {
    [CAUSE_MISMATCH_OPERATION] = "operation", [CAUSE_MISMATCH_ROOT] = "root",
    [CAUSE_MISMATCH_TYPE] = "data type",      [CAUSE_MISMATCH_COUNT] = "count",
    [CAUSE_MISMATCH_REDUCTION] = "reduction",
};

static enum cause difference(const struct op *a, const struct op *b)
{
    bool collective = a->operation < OPERATION_SEND;
    if (collective && a->operation != b->operation)
        return CAUSE_MISMATCH_OPERATION;
    if (collective && a->peer != b->peer)
        return CAUSE_MISMATCH_ROOT;
    if (a->datatype != b->datatype)
        return CAUSE_MISMATCH_TYPE;
    return a->count != b->count ? CAUSE_MISMATCH_COUNT : CAUSE_MISMATCH_REDUCTION;
}

static int64_t time_of(const struct channel *channel)
{
    const struct op *op = &g_array_index(channel->mismatch, struct op, 0);
    return job_time(op->member->process, op->entered);
}

static void report(struct inquiry *inquiry, const struct channel *channel)
{
    struct diagnosis *diagnosis = inquiry->diagnosis;
    g_autoptr(GPtrArray) camps = split_into_camps(channel->mismatch);
    const struct camp *largest = camps->pdata[0], *second = camps->pdata[1];
    // A majority of all members, seen or not: with less, nobody is the odd one out.
    bool has_majority = 2 * (int)largest->ranks->len > channel->expected;
    g_autoptr(GPtrArray) odd = g_ptr_array_new();
    bool explained = false;
    EACH (struct camp, camp, camps)
        EACH (struct rank, rank, camp->ranks) {
            if (has_majority && camp == largest)
                continue;
            g_ptr_array_add(odd, rank);
            explained |= standing_of(inquiry, rank)->fault != NULL;
        }
    // A rank that is out of step disagrees again on its other communicators.
    if (explained)
        return;

    enum cause cause = difference(largest->op, second->op);
    const char *who = words_who(odd);
    const char *verb = !has_majority  ? "disagree"
                       : odd->len > 1 ? "differ from the rest"
                                      : "differs from the rest";
    struct finding *finding =
        diagnosis_add(diagnosis, cause, CERTAIN, time_of(channel), "%s %s on the %s, at %s.", who,
                      verb, subjects[cause], words_op(largest->op));
    inquiry_blame(inquiry, finding, odd);
    g_hash_table_insert(inquiry->mismatches, (void *)channel, finding);
    if (!has_majority)
        g_ptr_array_set_size(finding->culprits, 0);
    EACH (struct camp, camp, camps)
        if (finding->evidence->len < CAMPS_SHOWN)
            ADD_LINE(finding->evidence, "%s: %s, from %s", words_ranks(camp->ranks),
                     words_arguments(camp->op), words_site(camp->op));
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(time_of(*(struct channel *const *)left),
                   time_of(*(struct channel *const *)right));
}

void diagnose_mismatches(struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) channels = g_ptr_array_new();
    EACH (struct channel, channel, inquiry->job->channels)
        if (channel->mismatch)
            g_ptr_array_add(channels, channel);
    g_ptr_array_sort(channels, earliest_first);
    EACH (struct channel, channel, channels)
        report(inquiry, channel);
}
