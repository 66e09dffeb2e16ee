#include "analyzers/diagnose/slowdowns/comparison.h"

#include "analyzers/model/statistics.h"

#define SMALLEST_LATENESS 5e-6 // seconds; below this, launch jitter is as large
#define LEAST_CHANCE 0.005
#define RARELY 0.1
#define FAR_LATER 4
#define CLEARLY_MORE 1.15

enum {
    WITNESSES = 32,
    SURROUNDINGS = 16, // steps
};

// Shares of the step. Noise decides which of them tells best.
static const double margins[MARGIN_COUNT] = {0.02, 0.04, 0.08, 0.16, 0.32, 2};

struct comparison *comparison_new(const struct inquiry *inquiry, unsigned count, double least_ratio)
{
    size_t size = (size_t)count * inquiry->steps->len;
    struct comparison *comparison = g_new(struct comparison, 1);
    *comparison = (struct comparison){.inquiry = inquiry,
                                      .count = count,
                                      .values = g_new(float, size),
                                      .excess = g_new(float, size),
                                      .least_ratio = least_ratio,
                                      .hits = g_new0(unsigned, MARGIN_COUNT *count)};
    for (size_t i = 0; i < size; i++)
        comparison->values[i] = comparison->excess[i] = NAN;
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    g_free(comparison->values);
    g_free(comparison->excess);
    g_free(comparison->hits);
    g_free(comparison);
}

static bool is_late(const struct comparison *comparison, unsigned series, unsigned step, int margin)
{
    float value = comparison_row(comparison, comparison->values, series)[step];
    float excess = comparison_row(comparison, comparison->excess, series)[step];
    double unhindered =
        fmin(STEP(comparison->inquiry, step)->seconds, comparison->inquiry->typical);
    return excess > fmax(margins[margin] * unhindered, SMALLEST_LATENESS) &&
           value >= comparison->least_ratio * (value - excess);
}

// The lower median, so that half of the series may be slow.
static void settle_step(struct comparison *comparison, unsigned step, GArray *known)
{
    g_array_set_size(known, 0);
    for (unsigned series = 0; series < comparison->count; series++)
        reals_add(known, comparison_row(comparison, comparison->values, series)[step]);
    if (known->len < 2)
        return;
    g_array_sort(known, compare_reals);
    const double *middle = AT(known, double, (known->len - 2) / 2);
    for (unsigned series = 0; series < comparison->count; series++) {
        float value = comparison_row(comparison, comparison->values, series)[step];
        comparison_row(comparison, comparison->excess, series)[step] =
            value - middle[value <= *middle];
    }
}

// The rate among the series that are late no more than a few times as often as the typical one.
static double chance_at(const struct comparison *comparison, const unsigned *hits)
{
    unsigned steps = comparison->inquiry->steps->len, sound = 0;
    g_autoptr(GArray) counts = reals_new();
    for (unsigned series = 0; series < comparison->count; series++)
        reals_add(counts, hits[series]);
    double bound = 2 * reals_median(counts) + 3, sum = 1;
    for (unsigned series = 0; series < comparison->count; series++) {
        sum += hits[series] <= bound ? hits[series] : 0;
        sound += hits[series] <= bound;
    }
    return fmax(sum / (sound * steps + 2), LEAST_CHANCE);
}

void comparison_count(struct comparison *comparison)
{
    for (int margin = 0; margin < MARGIN_COUNT; margin++) {
        unsigned *hits = comparison->hits + margin * comparison->count;
        for (unsigned series = 0; series < comparison->count; series++)
            for (unsigned step = 0; step < comparison->inquiry->steps->len; step++)
                hits[series] += is_late(comparison, series, step, margin);
        comparison->chances[margin] = chance_at(comparison, hits);
    }
}

void comparison_settle(struct comparison *comparison)
{
    g_autoptr(GArray) known = reals_new();
    for (unsigned step = 0; step < comparison->inquiry->steps->len; step++)
        settle_step(comparison, step, known);
}

// How often the others were late at about that time, since noise can come and go for all alike.
static double chance_around(const struct comparison *comparison, unsigned series, int margin,
                            const struct episode *episode)
{
    unsigned first = episode->first - MIN(episode->first, SURROUNDINGS);
    unsigned end = MIN(episode->end + SURROUNDINGS, comparison->inquiry->steps->len);
    unsigned others = comparison->count - 1, witnesses = MIN(others, WITNESSES);
    g_autoptr(GArray) rates = reals_new();
    for (unsigned i = 0; i < witnesses; i++) {
        unsigned other = (series + 1 + (size_t)i * others / witnesses) % comparison->count,
                 hits = 0;
        for (unsigned step = first; step < end; step++)
            hits += is_late(comparison, other, step, margin);
        reals_add(rates, (double)hits / (end - first));
    }
    return reals_median(rates);
}

static bool find_at(const struct comparison *comparison, unsigned series, int margin,
                    const bool *excused, struct episode *episode)
{
    unsigned steps = comparison->inquiry->steps->len;
    double tries = comparison->inquiry->team->ranks->len;
    g_autofree bool *hits = g_new(bool, steps);
    for (unsigned step = 0; step < steps; step++)
        hits[step] = is_late(comparison, series, step, margin) && !(excused && excused[step]);
    double score = episode_find(hits, steps, comparison->chances[margin], tries, episode);
    double around = score ? chance_around(comparison, series, margin, episode) : 0;
    if (around <= comparison->chances[margin])
        return score > 0;
    g_free(episode->active);
    return episode_find(hits, steps, around, tries, episode) > 0;
}

// Takes out the lone steps that are far later than the rest, since they have another cause. Returns
// the excess of those that remain.
static double keep_alike(const float *excess, unsigned steps, struct episode *episode)
{
    g_autoptr(GArray) sizes = reals_new();
    for (unsigned i = episode->first; i < episode->end; i++)
        reals_add(sizes, episode->active[i] ? excess[i] : NAN);
    double bound = FAR_LATER * reals_quantile(sizes, 0.6), sum = 0;
    g_autofree bool *active = episode->active;
    for (unsigned i = episode->first; i < episode->end; i++) {
        bool has_company = i >= 2 && excess[i - 1] > bound && excess[i - 2] > bound;
        has_company |= i + 2 < steps && excess[i + 1] > bound && excess[i + 2] > bound;
        active[i] &= excess[i] <= bound || has_company;
        sum += active[i] ? excess[i] : 0;
    }
    *episode = episode_from(active, steps);
    return sum;
}

// A rank that slows by degrees was a little late before it was clearly so.
static void trace_back(const struct comparison *comparison, unsigned series,
                       struct episode *episode)
{
    int margin = 0;
    while (margin < MARGIN_COUNT - 1 && comparison->chances[margin] > RARELY)
        margin++;
    const float *excess = comparison_row(comparison, comparison->excess, series);
    for (unsigned first; (first = episode->first) > 0;) {
        unsigned late = 0;
        for (unsigned back = 1; back <= MIN(first, 3); back++)
            late += is_late(comparison, series, first - back, margin);
        if (late < 2 && !(is_late(comparison, series, first - 1, margin) &&
                          excess[first - 1] > excess[first] / 2))
            break;
        episode->active[--episode->first] = true;
        episode->count++;
    }
}

// Margins are tried from the widest, so that noise can neither make long, occasional pauses look
// frequent nor blur an onset. A narrower one must account for clearly more time.
enum lateness comparison_finds(const struct comparison *comparison, unsigned series,
                               struct episode *episode)
{
    const float *excess = comparison_row(comparison, comparison->excess, series);
    struct episode pauses = {0};
    double most = 0;
    *episode = pauses;
    for (int margin = MARGIN_COUNT - 1; margin >= 0; margin--) {
        struct episode found;
        if (!comparison->hits[margin * comparison->count + series] ||
            !find_at(comparison, series, margin, pauses.active, &found))
            continue;
        if (episode_is_occasional(comparison->inquiry, &found)) {
            g_free(pauses.active ? found.active : NULL);
            pauses = pauses.active ? pauses : found;
            continue;
        }
        double sum = keep_alike(excess, comparison->inquiry->steps->len, &found);
        bool is_better = sum > CLEARLY_MORE * most;
        g_free(is_better ? episode->active : found.active);
        *episode = is_better ? found : *episode;
        most = is_better ? sum : most;
    }
    if (most > 0) {
        g_free(pauses.active);
        trace_back(comparison, series, episode);
        return LATE_OFTEN;
    }
    *episode = pauses;
    return pauses.active ? LATE_OCCASIONALLY : LATE_BY_CHANCE;
}

double episode_mean(const struct episode *episode, const float *by_step)
{
    g_autoptr(GArray) values = reals_new();
    for (unsigned i = episode->first; i < episode->end; i++)
        if (episode->active[i])
            reals_add(values, by_step[i]);
    return reals_trimmed_mean(values, 0.1);
}
