// What should be done, and when? The tier says how urgent it is. The ladder lists remedies by cost,
// and by the rule for renting skis the next one is due when the time lost has reached its cost.
#include <string.h>

#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

#define REPLACE_AT_CHECKPOINT 1.095
#define REPLACE_NOW 1.195
#define STALL 60 // seconds, and more than the step itself
#define LEAST_GAIN 1.02

enum {
    WINDOWS = 3,
    SHORTEST_WINDOW = 2, // steps
    SHARES_SHOWN = 4,
};

const char *tier_name(enum tier tier)
{
    return (const char *[]){"watch", "replace-at-checkpoint", "replace-now"}[tier];
}

const char *remedy_name(enum remedy remedy)
{
    return (const char *[]){"wait", "rebalance", "rearrange", "restart"}[remedy];
}

void impact_free(struct impact *impact)
{
    for (unsigned i = 0; i < impact->advice->len; i++) {
        struct advice *advice = AT(impact->advice, struct advice, i);
        for (unsigned share = 0; advice->split && share < advice->split->len; share++)
            g_ptr_array_unref(AT(advice->split, struct replica_share, share)->ranks);
        g_clear_pointer(&advice->split, g_array_unref);
        g_free(advice->text);
    }
    g_array_unref(impact->advice);
    g_free(impact);
}

// True if it shows in each of several consecutive windows of its episode.
static bool persists(const struct episode *episode)
{
    unsigned length = MAX((episode->end - episode->first) / WINDOWS, SHORTEST_WINDOW);
    for (unsigned window = 1; window <= WINDOWS; window++)
        if (episode->end < window * length ||
            !memchr(episode->active + episode->end - window * length, true, length))
            return false;
    return true;
}

static bool has_stalled(const struct inquiry *inquiry, const struct suspect *suspect)
{
    for (unsigned i = suspect->episode.first; suspect->excess && i < suspect->episode.end; i++)
        if (suspect->excess[i] > fmax(STALL, STEP(inquiry, i)->seconds * 0.9))
            return true;
    return false;
}

static enum tier tier_of(const struct inquiry *inquiry, const struct suspect *suspect)
{
    if (suspect->culprits->len == 0 || !suspect->episode.lasts || !persists(&suspect->episode))
        return TIER_WATCH;
    if (suspect->slowdown >= REPLACE_NOW || has_stalled(inquiry, suspect))
        return TIER_NOW;
    return suspect->slowdown >= REPLACE_AT_CHECKPOINT ? TIER_AT_CHECKPOINT : TIER_WATCH;
}

static void offer(const struct inquiry *inquiry, GArray *ladder, enum remedy remedy, double gain,
                  GArray *split, const char *text)
{
    struct advice advice = {.remedy = remedy,
                            .gain = gain,
                            .cost = inquiry->diagnosis->options.costs[remedy],
                            .split = split,
                            .text = g_strdup(text)};
    g_array_append_val(ladder, advice);
}

// The replicas with the fewest come first.
static const char *words_split(const GArray *split)
{
    GString *phrase = g_string_new("give");
    for (int shown = 0, last = 0; shown < SHARES_SHOWN; shown++) {
        int next = INT_MAX, replicas = 0;
        for (unsigned i = 0; i < split->len; i++) {
            int count = AT(split, struct replica_share, i)->micro_batches;
            next = count > last ? MIN(next, count) : next;
        }
        g_autoptr(GPtrArray) ranks = g_ptr_array_new();
        for (unsigned i = 0; i < split->len; i++) {
            const struct replica_share *share = AT(split, struct replica_share, i);
            replicas += share->micro_batches == next;
            if (share->micro_batches == next)
                g_ptr_array_extend(ranks, share->ranks, NULL, NULL);
        }
        if (replicas)
            g_string_append_printf(phrase, "%s %d%s to %s%s", shown ? ";" : "", next,
                                   shown       ? ""
                                   : next == 1 ? " micro-batch"
                                               : " micro-batches",
                                   replicas > 1 ? "each replica on " : "", words_ranks(ranks));
        last = next;
    }
    return words_keep(phrase);
}

static double share_active(const struct episode *episode)
{
    return (double)episode->count / (episode->end - episode->first);
}

static void offer_rebalance(const struct inquiry *inquiry, const struct suspect *suspect,
                            double total, GArray *ladder)
{
    // No one split suits a rank that is slow only now and then.
    if (suspect->place < 0 || inquiry->model->is_window || share_active(&suspect->episode) < 0.8)
        return;
    GArray *split = NULL;
    double gain = rebalance(inquiry, suspect, total, &split);
    if (gain > 0)
        offer(inquiry, ladder, REMEDY_REBALANCE, gain, split,
              split
                  ? words_split(split)
                  : "give its replica fewer micro-batches (--micro-batches N works out how many)");
}

// A pipeline's messages are far smaller than the gradients, and seldom hold it up.
static void offer_other_path(const struct inquiry *inquiry, const struct suspect *suspect,
                             GArray *ladder)
{
    bool carries_gradients = false;
    for (unsigned i = 0; i < suspect->routes->len; i++)
        carries_gradients |=
            layout_use(inquiry->layout, AT(suspect->routes, struct slow_route, i)->route) ==
            USE_DATA;
    if (carries_gradients && suspect->culprits->len == 2)
        offer(inquiry, ladder, REMEDY_REARRANGE, suspect->slowdown, NULL,
              words_format("take the link between %s off the data-parallel path",
                           words_ranks(suspect->culprits)));
}

// In one stage, only the worst of them counts.
static void offer_one_stage(const struct inquiry *inquiry, double total, GArray *ladder)
{
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    const struct suspect *worst = NULL;
    bool are_apart = false;
    EACH (struct suspect, suspect, inquiry->suspects) {
        if (suspect->place < 0 || !suspect->episode.lasts)
            continue;
        struct peers **peers_of = inquiry->layout->peers_of;
        are_apart |= worst && peers_of[worst->place]->stage != peers_of[suspect->place]->stage;
        worst = !worst || suspect->slowdown > worst->slowdown ? suspect : worst;
        g_ptr_array_add(ranks, TEAM_RANK(inquiry, suspect->place));
    }
    if (are_apart && ranks->len <= inquiry->layout->peers_of[worst->place]->places->len)
        offer(inquiry, ladder, REMEDY_REARRANGE, fmax(total / worst->slowdown, 1), NULL,
              words_format("gather %s in one pipeline stage", words_ranks(ranks)));
}

static const char *words_restart(const struct suspect *suspect)
{
    if (suspect->culprits->len == 0)
        return "checkpoint, and restart with the cause removed";
    const char *first = ((struct rank *)suspect->culprits->pdata[0])->process->host;
    const char *last =
        ((struct rank *)suspect->culprits->pdata[suspect->culprits->len - 1])->process->host;
    if (g_str_equal(first, "unknown host"))
        return words_format("checkpoint, and restart with %s moved",
                            words_ranks(suspect->culprits));
    return g_str_equal(first, last)
               ? words_format("checkpoint, and restart without %s", first)
               : words_format("checkpoint, and restart without %s or without %s", first, last);
}

static void recommend(const struct suspect *suspect, GArray *ladder)
{
    struct advice *all = (struct advice *)ladder->data, *chosen = all;
    for (struct advice *next = all + 1; suspect->episode.lasts && next < all + ladder->len; next++)
        if (next->cost <= suspect->lost && next->gain >= LEAST_GAIN * chosen->gain)
            chosen = next;
    chosen->recommended = true;
}

void advise(const struct inquiry *inquiry, const struct suspect *suspect, struct impact *impact)
{
    GArray *ladder = impact->advice = g_array_new(false, false, sizeof(struct advice));
    impact->tier = tier_of(inquiry, suspect);
    offer(inquiry, ladder, REMEDY_WAIT, 1, NULL, "it may pass");
    if (suspect->episode.lasts && suspect->place >= 0) {
        offer_rebalance(inquiry, suspect, inquiry->stragglers_slowdown, ladder);
        offer_one_stage(inquiry, inquiry->stragglers_slowdown, ladder);
    }
    if (suspect->episode.lasts && suspect->cause == CAUSE_SLOW_LINK)
        offer_other_path(inquiry, suspect, ladder);
    if (suspect->episode.lasts)
        offer(inquiry, ladder, REMEDY_RESTART, suspect->slowdown, NULL, words_restart(suspect));
    recommend(suspect, ladder);
}
