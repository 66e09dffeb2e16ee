// Calls that are all alike, as layers, equal buckets and accumulated micro-batches can be, hide the
// step. The compute between them does not: forward passes, backward passes and the optimizer
// differ.
#include "analyzers/model/pace/log.h"

// A cycle must leave less than this share of the differences between neighbouring stretches.
#define UNEXPLAINED 0.5
#define AS_GOOD 1.3
#define LEAST_DIFFERENCE 0.03

enum {
    MOST_STRETCHES = 4096,
    LONGEST_CYCLE = 1024,
    // A longer cycle of whole patterns is more likely one of evaluations than of accumulation.
    LONGEST_ACCUMULATION = 9,
    FEWEST_CYCLES = 9,
};

struct stretch {
    float compute, calls; // logarithms
    float seconds;
    bool has_scalar;
};

static struct stretch stretch_of(const struct lane *lane, unsigned first, unsigned end)
{
    float compute = 1e-6F, calls = 1;
    bool has_scalar = false;
    for (unsigned i = first; i < end; i++) {
        const struct node *node = &ENTRY(lane, i)->node;
        compute += node->back ? 0 : node->delay - node->host;
        calls += node->is_bulk;
        has_scalar |= !node->is_bulk && node->operation == OPERATION_ALL_REDUCE;
    }
    return (struct stretch){logf(compute), logf(calls),
                            elapsed(ENTRY(lane, first - 1)->end, ENTRY(lane, end - 1)->start),
                            has_scalar};
}

// The mean squared difference at that lag, which is the autocorrelation upside down. Gives up once
// it is sure to pass the bound.
static double difference_at(const struct stretch *all, unsigned count, unsigned lag, double bound)
{
    double sum = 0;
    for (unsigned i = lag; i < count && sum <= bound * (count - lag); i++) {
        float compute = all[i].compute - all[i - lag].compute,
              calls = all[i].calls - all[i - lag].calls;
        sum += MIN(compute * compute + calls * calls, 1);
    }
    return sum / (count - lag);
}

static unsigned cycle_of(const struct stretch *all, unsigned count, unsigned longest)
{
    double best = difference_at(all, count, 1, INFINITY);
    unsigned cycle = 1;
    if (best < LEAST_DIFFERENCE * LEAST_DIFFERENCE)
        return 1;
    for (unsigned lag = 2; lag <= longest; lag++) {
        double bound = cycle == 1    ? best * UNEXPLAINED
                       : lag % cycle ? best / AS_GOOD
                                     : best * UNEXPLAINED;
        double difference = difference_at(all, count, lag, bound);
        if (difference < bound) {
            best = difference;
            cycle = lag;
        }
    }
    return cycle;
}

// The longest stretch holds the optimizer and the next forward pass, and so opens a step.
static unsigned first_of_cycle(const struct stretch *all, unsigned count, unsigned cycle)
{
    g_autoptr(GArray) seconds = reals_new();
    unsigned first = 0;
    double longest = 0;
    for (unsigned phase = 0; phase < cycle; phase++) {
        g_array_set_size(seconds, 0);
        for (unsigned i = phase; i < count; i += cycle)
            reals_add(seconds, all[i].seconds);
        double typical = reals_median(seconds);
        first = typical > longest ? phase : first;
        longest = fmax(longest, typical);
    }
    return first;
}

void rhythm_join_cuts(const struct lane *lane, GArray *cuts, bool are_alike)
{
    if (cuts->len < 2)
        return;
    unsigned count = MIN(cuts->len - 1, MOST_STRETCHES), with_scalar = 0, kept = 0;
    unsigned *at = (unsigned *)cuts->data;
    g_autofree struct stretch *all = g_new(struct stretch, count);
    for (unsigned i = 0; i < count; i++) {
        all[i] = stretch_of(lane, at[i], at[i + 1]);
        with_scalar += all[i].has_scalar;
    }
    // A loss or a norm is reduced at most once a step.
    if (with_scalar > count * 0.6)
        return;
    unsigned longest =
        MAX(are_alike ? count / FEWEST_CYCLES : 0, MIN(LONGEST_ACCUMULATION, count / 3));
    unsigned cycle = cycle_of(all, count, MIN(longest, LONGEST_CYCLE));
    for (unsigned i = first_of_cycle(all, count, cycle); i < cuts->len; i += cycle)
        at[kept++] = at[i];
    g_array_set_size(cuts, kept);
}
