// Bayesian online change-point detection (Adams and MacKay, 2007) proposes, and the levels on both
// sides decide. Logarithms of step times are taken as normal about a level, with some outliers.
#include "analyzers/model/pace/changes.h"

#include <math.h>

#include "analyzers/model/statistics.h"

#define HAZARD 0.01
#define OUTLIER_CHANCE 0.02
#define LEVEL_SPREAD 0.5 // of a new level, or an outlier, about the last
#define LEAST_NOISE 0.01
#define STANDARD_ERRORS 5

enum {
    SHORT_RUN = 8,
    SHORTEST_LEVEL = 6,
    MOST_RUNS = 32,
};

// The hypothesis that the present level began at `first`.
struct run {
    unsigned first;
    double chance, mean, variance;
};

static double normal_density(double offset, double variance)
{
    return exp(-offset * offset / (2 * variance)) / sqrt(2 * G_PI * variance);
}

static double noise_of(const double *seconds, unsigned count)
{
    g_autofree double *moves = g_new(double, count);
    for (unsigned i = 1; i < count; i++)
        moves[i - 1] = fabs(log(seconds[i] / seconds[i - 1]));
    return fmax(median_of_reals(moves, count - 1) * 1.05, LEAST_NOISE);
}

static void update_run(struct run *run, double value, double noise)
{
    double offset = value - run->mean, variance = run->variance + noise * noise;
    double usual = (1 - OUTLIER_CHANCE) * normal_density(offset, variance);
    double stray = OUTLIER_CHANCE * normal_density(0, LEVEL_SPREAD * LEVEL_SPREAD);
    double gain = usual / (usual + stray) * run->variance / variance;
    run->chance *= usual + stray;
    run->mean += gain * offset;
    run->variance *= 1 - gain;
}

static int likeliest_first(const void *left, const void *right)
{
    return COMPARE(((const struct run *)right)->chance, ((const struct run *)left)->chance);
}

// With a constant hazard the chance of a run of length 0 is constant too, so it is the mass on
// short runs that tells of a change.
static void propose(const double *seconds, unsigned count, double noise, bool *begins)
{
    struct run runs[MOST_RUNS + 1];
    for (unsigned i = 0, kept = 0; i < count; i++) {
        runs[kept++] =
            (struct run){i, HAZARD / (1 - HAZARD), log(seconds[i]), LEVEL_SPREAD * LEVEL_SPREAD};
        double total = 0, recent = 0;
        for (unsigned r = 0; r < kept; r++) {
            update_run(&runs[r], log(seconds[i]), noise);
            total += runs[r].chance;
        }
        qsort(runs, kept, sizeof *runs, likeliest_first);
        kept = MIN(kept, MOST_RUNS);
        const struct run *best = NULL;
        for (struct run *run = runs; run < runs + kept; run++) {
            run->chance /= total;
            recent += i - run->first < SHORT_RUN ? run->chance : 0;
            best = best || i - run->first >= SHORT_RUN ? best : run;
        }
        if (best && recent > 0.5)
            begins[best->first] = true;
    }
}

static struct level level_of(const double *seconds, unsigned first, unsigned end)
{
    g_autofree double *values = g_memdup2(seconds + first, (end - first) * sizeof *seconds);
    return (struct level){first, end, median_of_reals(values, end - first)};
}

// Below 1 if the change between the two does not hold. Levels that are too short go first.
static double strength_of(const struct level *before, double noise, double least_change)
{
    const struct level *after = before + 1;
    double lengths[] = {before->end - before->first, after->end - after->first};
    double move = fabs(log(after->seconds / before->seconds));
    double error = noise * sqrt(1 / lengths[0] + 1 / lengths[1]);
    double strength = move / fmax(log1p(least_change), STANDARD_ERRORS * error);
    return fmin(lengths[0], lengths[1]) < SHORTEST_LEVEL ? move / (1 + move) - 1 : strength;
}

GArray *changes_find_levels(const double *seconds, unsigned count, double least_change)
{
    GArray *levels = g_array_new(false, false, sizeof(struct level));
    double noise = count > 1 ? noise_of(seconds, count) : LEAST_NOISE;
    g_autofree bool *begins = g_new0(bool, count);
    propose(seconds, count, noise, begins);
    for (unsigned first = 0, end = 1; end <= count; end++) {
        if (end < count && !begins[end])
            continue;
        struct level level = level_of(seconds, first, end);
        g_array_append_val(levels, level);
        first = end;
    }
    while (levels->len > 1) {
        struct level *all = (struct level *)levels->data;
        unsigned weakest = 0;
        double least = INFINITY;
        for (unsigned i = 0; i + 1 < levels->len; i++) {
            double strength = strength_of(&all[i], noise, least_change);
            weakest = strength < least ? i : weakest;
            least = fmin(least, strength);
        }
        if (least >= 1)
            break;
        all[weakest] = level_of(seconds, all[weakest].first, all[weakest + 1].end);
        g_array_remove_index(levels, weakest + 1);
    }
    return levels;
}
