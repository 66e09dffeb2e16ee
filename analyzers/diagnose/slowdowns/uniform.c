// Has the job slowed with nothing to single out?
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

// More data in a step is more work, as when the batch is ramped up.
#define SAME_VOLUME 1.05

enum {
    SHORTEST_LEVEL = 8
};

static double volume_in(const struct inquiry *inquiry, const struct level *level)
{
    g_autoptr(GArray) volumes = reals_new();
    for (unsigned step = level->first; step < level->end; step++)
        reals_add(volumes, STEP(inquiry, step)->bytes);
    return reals_median(volumes);
}

const struct level *inquiry_better_past(const struct inquiry *inquiry, unsigned index)
{
    const struct level *level = AT(inquiry->levels, struct level, index), *best = NULL;
    for (const struct level *past = level - index; past < level; past++)
        if (past->seconds * (1 + VERIFIED_CHANGE) <= level->seconds &&
            (!best || past->seconds < best->seconds))
            best = past;
    return best && volume_in(inquiry, level) <= SAME_VOLUME * volume_in(inquiry, best) ? best
                                                                                       : NULL;
}

static double share_in(const struct episode *episode, const struct level *level)
{
    unsigned active = 0;
    for (unsigned step = level->first; step < level->end; step++)
        active += episode->active[step];
    return (double)active / (level->end - level->first);
}

// A suspect explains a level if it came with it, or if its cost varies as much by itself.
static bool is_explained(const struct inquiry *inquiry, const struct level *past,
                         const struct level *level)
{
    EACH (struct suspect, suspect, inquiry->suspects) {
        double share = share_in(&suspect->episode, level);
        bool follows = suspect->episode.first >= level->first &&
                       suspect->episode.first <= level->end + SHORTEST_LEVEL / 2;
        bool varies_freely = suspect->cause == CAUSE_DATA_IMBALANCE && share > 0.5;
        if (follows || varies_freely || share > share_in(&suspect->episode, past) + 0.2 ||
            (share > 0 && suspect->cause != CAUSE_HEAVY_STAGE &&
             suspect->slowdown * suspect->slowdown > level->seconds / past->seconds))
            return true;
    }
    return false;
}

void suspect_everything(struct inquiry *inquiry)
{
    unsigned steps = inquiry->steps->len;
    g_autofree bool *active = g_new0(bool, steps);
    double taken = 0, needed = 0, count = 0;
    for (unsigned i = 0; !inquiry->takes_turns && i < inquiry->levels->len; i++) {
        const struct level *level = AT(inquiry->levels, struct level, i);
        const struct level *past = inquiry_better_past(inquiry, i);
        if (!past || level->end - level->first < SHORTEST_LEVEL ||
            is_explained(inquiry, past, level))
            continue;
        for (unsigned step = level->first; step < level->end; step++) {
            active[step] = true;
            count += STEP(inquiry, step)->weight;
            taken += STEP(inquiry, step)->weight * level->seconds;
            needed += STEP(inquiry, step)->weight * past->seconds;
        }
    }
    if (count == 0)
        return;
    struct suspect *suspect =
        suspect_add(inquiry, CAUSE_UNIFORM_SLOWDOWN, episode_from(active, steps), NULL);
    suspect->slowdown = taken / needed;
    suspect->lost = taken - needed;
    suspect->summary = g_strdup_printf("Steps take %.0f%% longer than before, on all ranks alike.",
                                       100 * (suspect->slowdown - 1));
    ADD_LINE(suspect->evidence, "a step took %s, and then %s, with the same operations",
             words_seconds(needed / count), words_seconds(taken / count));
}
