// When was something so? A cumulative sum of log-likelihood ratios finds the stretches in which
// hits come at a high rate rather than by chance. It needs no model of the noise but how often it
// hits.
#include <string.h>

#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

#define CHANCE_OF_FALSE_BLAME 0.001
// Less often than this is periodic work, such as a checkpoint, if it is regular.
#define PERIODIC_SHARE 0.21
#define RARE_SHARE 0.08
#define REGULAR 0.6

enum {
    FEWEST_HITS = 7,
    QUIET_STEPS = 4,
};

// Steady, intermittent and occasional.
static const double rates[] = {0.9, 0.4, 0.15};

struct stretch {
    unsigned first, end, hits;
    double score;
};

static void keep_stretch(const struct stretch *stretch, double threshold, GArray *kept)
{
    if (stretch->score >= threshold / 2)
        g_array_append_vals(kept, stretch, 1);
}

static double scan(const bool *hits, unsigned count, double chance, double rate, double threshold,
                   GArray *kept)
{
    double gains[] = {log((1 - rate) / (1 - chance)), log(rate / chance)}, total = 0;
    struct stretch open = {0}, best = {0};
    for (unsigned i = 0; i < count; i++) {
        open.score += gains[hits[i]];
        open.hits += hits[i];
        open.end = i + 1;
        best = open.score > best.score ? open : best;
        if (open.score > 0 && best.score - open.score < threshold)
            continue;
        keep_stretch(&best, threshold, kept);
        open = best = (struct stretch){.first = i + 1};
    }
    keep_stretch(&best, threshold, kept);
    unsigned found = 0;
    for (unsigned i = 0; i < kept->len; i++) {
        // Each further stretch pays for where it begins and ends.
        total += AT(kept, struct stretch, i)->score - (i ? threshold / 2 : 0);
        found += AT(kept, struct stretch, i)->hits;
    }
    return found >= FEWEST_HITS && total >= threshold ? total : 0;
}

struct episode episode_from(const bool *active, unsigned count)
{
    struct episode episode = {.active = g_memdup2(active, count)};
    unsigned longest_rest = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!active[i])
            continue;
        episode.first = episode.count ? episode.first : i;
        longest_rest = episode.count++ ? MAX(longest_rest, i - episode.end) : 0;
        episode.end = i + 1;
    }
    episode.lasts = count - episode.end <= 2 * longest_rest + QUIET_STEPS;
    return episode;
}

static struct episode episode_of(const bool *hits, unsigned count, const GArray *stretches)
{
    g_autofree bool *active = g_new0(bool, count);
    for (unsigned i = 0; i < stretches->len; i++) {
        const struct stretch *stretch = AT(stretches, struct stretch, i);
        memcpy(active + stretch->first, hits + stretch->first, stretch->end - stretch->first);
    }
    return episode_from(active, count);
}

double episode_find(const bool *hits, unsigned count, double chance, double tries,
                    struct episode *episode)
{
    double threshold = log(tries * count / CHANCE_OF_FALSE_BLAME), best = 0;
    *episode = (struct episode){0};
    if (!memchr(hits, true, count))
        return 0;
    g_autoptr(GArray) stretches = g_array_new(false, false, sizeof(struct stretch));
    for (unsigned i = 0; i < G_N_ELEMENTS(rates) && rates[i] > chance; i++) {
        g_array_set_size(stretches, 0);
        double score = scan(hits, count, chance, rates[i], threshold, stretches);
        if (score <= best)
            continue;
        best = score;
        g_free(episode->active);
        *episode = episode_of(hits, count, stretches);
    }
    return best;
}

struct episode episode_between(unsigned first, unsigned end, unsigned count)
{
    struct episode episode = {g_new0(bool, count), first, end, end - first, end == count};
    memset(episode.active + first, true, end - first);
    return episode;
}

void episode_fill(struct episode *episode, unsigned longest)
{
    for (unsigned last = episode->first, i = last + 1; i < episode->end; i++) {
        if (!episode->active[i])
            continue;
        if (i - last - 1 <= longest) {
            memset(episode->active + last, true, i - last);
            episode->count += i - last - 1;
        }
        last = i;
    }
}

// The share of its hits that have another one that many steps later, give or take the slack.
static double recurrence(const struct episode *episode, unsigned lag, unsigned slack)
{
    unsigned recurring = 0;
    for (unsigned i = episode->first; i + lag + slack < episode->end; i++)
        recurring +=
            episode->active[i] && memchr(episode->active + i + lag - slack, true, 2 * slack + 1);
    return recurring / (episode->count - 2.0);
}

bool episode_is_bursty(const struct episode *episode)
{
    return recurrence(episode, 1, 0) > 0.7;
}

bool episode_is_occasional(const struct inquiry *inquiry, const struct episode *episode)
{
    double share = (episode->count - 1.0) / (episode->end - 1 - episode->first);
    if (share >= PERIODIC_SHARE || recurrence(episode, 1, 0) > 0.5)
        return false;
    // Thinning hides a period.
    bool is_regular = STEP(inquiry, episode->first)->weight > 1;
    for (unsigned lag = 1 / PERIODIC_SHARE; lag <= 2 / RARE_SHARE; lag++)
        is_regular |= recurrence(episode, lag, lag >= 8) >= REGULAR;
    return is_regular || share < RARE_SHARE;
}
