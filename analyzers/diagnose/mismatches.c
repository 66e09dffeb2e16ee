// Did ranks disagree on an operation?
#include <inttypes.h>

#include "analyzers/diagnose/divergence.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/matching.h"
#include "analyzers/model/nccl_terms.h"

enum {
    CAMPS_SHOWN = 6,
    TELLING_REPLAYS = 8,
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
    g_autoptr(GHashTable) by_signature = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < ops->len; i++) {
        const struct op *op = &g_array_index(ops, struct op, i);
        void *key = KEY(matching_signature(op));
        struct camp *home = g_hash_table_lookup(by_signature, key);
        if (!home || !matching_agree(home->op, op)) {
            g_ptr_array_add(camps, home = g_new(struct camp, 1));
            *home = (struct camp){op, g_ptr_array_new()};
            g_hash_table_insert(by_signature, key, home);
        }
        // A rank that goes wrong later cannot speak for what its camp did next.
        if (channel_party(op_channel(op), home->op)->has_differed)
            home->op = op;
        g_ptr_array_add(home->ranks, op->member->rank);
    }
    g_ptr_array_sort(camps, largest_first);
    return camps;
}

static const char *const subjects[CAUSE_COUNT] = {
    [CAUSE_MISMATCH_OPERATION] = "operation", [CAUSE_MISMATCH_ROOT] = "root",
    [CAUSE_MISMATCH_TYPE] = "data type",      [CAUSE_MISMATCH_COUNT] = "count",
    [CAUSE_MISMATCH_REDUCTION] = "reduction", [CAUSE_MISMATCH_GRAPH] = "graph",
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

struct dispute {
    const struct channel *channel;
    const GArray *ops;
    int64_t time;
    GPtrArray *camps; // the one in the right first, if there is one
    bool has_odd_ones;
    bool by_twins;
    enum confidence confidence;
};

static void free_dispute(struct dispute *dispute)
{
    g_ptr_array_unref(dispute->camps);
    g_free(dispute);
}

static void ask_twins(const struct job *job, struct dispute *dispute)
{
    const GArray *ops = dispute->ops;
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    for (unsigned i = 0; i < ops->len; i++)
        g_ptr_array_add(members, g_array_index(ops, struct op, i).member);
    const struct member *odd = ops->len == 2 ? divergence_odd_one(job, members) : NULL;
    struct camp *first = dispute->camps->pdata[0];
    // Which graph a replica replays follows from its own input, and may match another's by chance.
    if (!odd || (first->op->graph && !odd->rank->strays[ALIKE_IN_KIND] &&
                 first->op->replay < TELLING_REPLAYS))
        return;
    dispute->has_odd_ones = dispute->by_twins = true;
    if (first->op->member == odd)
        g_ptr_array_add(dispute->camps, g_ptr_array_steal_index(dispute->camps, 0));
}

static struct dispute *hear(const struct job *job, const struct channel *channel, const GArray *ops)
{
    const struct op *any = &g_array_index(ops, struct op, 0);
    struct dispute *dispute = g_new(struct dispute, 1);
    *dispute = (struct dispute){.channel = channel,
                                .ops = ops,
                                .time = job_time(any->member->process, any->entered),
                                .camps = split_into_camps(ops)};
    int largest = (int)((struct camp *)dispute->camps->pdata[0])->ranks->len;
    // A majority of all members is certain. One of those that got this far must be a clear one.
    bool is_sure = 2 * largest > channel->expected;
    dispute->has_odd_ones = is_sure || largest >= 2 * ((int)ops->len - largest);
    if (!dispute->has_odd_ones)
        ask_twins(job, dispute);
    dispute->confidence = is_sure || !dispute->has_odd_ones ? CERTAIN : LIKELY;
    return dispute;
}

static bool replayed_other_graphs(const struct op *a, const struct op *b)
{
    return a->graph && b->graph && a->graph != b->graph && a->position == b->position;
}

static struct finding *summarise(struct diagnosis *diagnosis, const struct dispute *dispute,
                                 GPtrArray *odd, int shift)
{
    const struct op *usual = ((struct camp *)dispute->camps->pdata[0])->op;
    const struct op *other = ((struct camp *)dispute->camps->pdata[1])->op;
    int64_t time = dispute->time;
    const char *who = words_who(odd);
    if (shift)
        return diagnosis_add(diagnosis, shift > 0 ? CAUSE_SKIPPED : CAUSE_EXTRA,
                             dispute->confidence, time, "%s %s, and so met %s with another.", who,
                             words_shift(shift), words_op(usual));
    enum cause cause =
        replayed_other_graphs(usual, other) ? CAUSE_MISMATCH_GRAPH : difference(usual, other);
    const char *verb = !dispute->has_odd_ones ? "disagree"
                       : odd->len > 1         ? "differ from the rest"
                                              : "differs from the rest";
    return diagnosis_add(diagnosis, cause, dispute->confidence, time, "%s %s on the %s, at %s.",
                         who, verb, subjects[cause], words_op(usual));
}

static void describe_camps(struct finding *finding, const struct dispute *dispute)
{
    for (unsigned i = 0; i < MIN(dispute->camps->len, CAMPS_SHOWN); i++) {
        struct camp *camp = dispute->camps->pdata[i];
        const char *graph =
            camp->op->graph ? words_format(" in graph %" PRId64, camp->op->graph) : "";
        ADD_LINE(finding->evidence, "%s: %s%s, from %s", words_ranks(camp->ranks),
                 words_arguments(camp->op), graph, words_site(camp->op));
    }
    if (dispute->camps->len > CAMPS_SHOWN)
        ADD_LINE(finding->evidence, "and %u more camps", dispute->camps->len - CAMPS_SHOWN);
    const struct op *first = ((struct camp *)dispute->camps->pdata[0])->op;
    if (channel_party((struct channel *)dispute->channel, first)->finished >= first->number)
        ADD_LINE(finding->evidence,
                 "it completed all the same, so results from there on are in doubt");
}

// A rank that is out of step disagrees again, and one that is cleaning up after an error differs.
static bool is_explained(struct inquiry *inquiry, const struct dispute *dispute, GPtrArray *odd)
{
    EACH (struct rank, rank, odd) {
        const struct standing *standing = standing_of(inquiry, rank);
        if (standing->fault) {
            g_hash_table_insert(inquiry->mismatches, (void *)dispute->channel, standing->fault);
            return true;
        }
        if (standing->known_until < dispute->time &&
            (standing->gave_up != FOREVER || saw_peer_fail(rank->process)))
            return true;
    }
    return false;
}

static void report(struct inquiry *inquiry, const struct dispute *dispute)
{
    g_autoptr(GPtrArray) odd = g_ptr_array_new();
    for (unsigned i = dispute->has_odd_ones; i < dispute->camps->len; i++)
        g_ptr_array_extend(odd, ((struct camp *)dispute->camps->pdata[i])->ranks, NULL, NULL);
    bool is_first = dispute->ops == dispute->channel->mismatch;
    if ((!is_first && (dispute->confidence != CERTAIN || !dispute->has_odd_ones)) ||
        is_explained(inquiry, dispute, odd))
        return;
    const struct op *usual = ((struct camp *)dispute->camps->pdata[0])->op;
    const struct op *other = ((struct camp *)dispute->camps->pdata[1])->op;
    int shift = !is_first || replayed_other_graphs(usual, other) || dispute->camps->len > 2
                    ? 0
                    : divergence_shift_at(dispute->channel, other, usual);
    struct finding *finding =
        summarise(inquiry->diagnosis, dispute, odd, dispute->has_odd_ones ? shift : 0);
    inquiry_blame(inquiry, finding, odd);
    if (is_first)
        g_hash_table_insert(inquiry->mismatches, (void *)dispute->channel, finding);
    describe_camps(finding, dispute);
    if (!dispute->has_odd_ones)
        g_ptr_array_set_size(finding->culprits, 0);
    if (!dispute->has_odd_ones && shift)
        ADD_LINE(finding->evidence, "either rank %d %s, or rank %d %s", other->member->rank->number,
                 words_shift(shift), usual->member->rank->number, words_shift(-shift));
    if (dispute->by_twins)
        divergence_describe_stray(finding, divergence_stray(inquiry->job, other->member));
    else if (is_first && finding->cause != CAUSE_MISMATCH_GRAPH &&
             finding->cause != CAUSE_MISMATCH_REDUCTION)
        divergence_locate(finding, dispute->channel, other, shift);
}

// One that names a rank can explain one that does not.
static int clearest_first(const void *left, const void *right)
{
    const struct dispute *a = *(struct dispute *const *)left, *b = *(struct dispute *const *)right;
    return COMPARE(b->has_odd_ones, a->has_odd_ones) ?: COMPARE(a->time, b->time);
}

void diagnose_mismatches(struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) disputes = g_ptr_array_new_with_free_func((GDestroyNotify)free_dispute);
    EACH (struct channel, channel, inquiry->job->channels) {
        if (channel->mismatch)
            g_ptr_array_add(disputes, hear(inquiry->job, channel, channel->mismatch));
        for (unsigned i = 0; channel->later_mismatches && i < channel->later_mismatches->len; i++)
            g_ptr_array_add(disputes,
                            hear(inquiry->job, channel, channel->later_mismatches->pdata[i]));
    }
    g_ptr_array_sort(disputes, clearest_first);
    EACH (struct dispute, dispute, disputes)
        if (inquiry->diagnosis->findings->len < MAX_FINDINGS)
            report(inquiry, dispute);
        else
            g_hash_table_insert(inquiry->mismatches, (void *)dispute->channel,
                                inquiry->diagnosis->findings->pdata[0]);
}
