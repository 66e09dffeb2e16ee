// Calls that are all alike, as layers, equal buckets and accumulated micro-batches can be, hide the
// step. The compute between them does not: forward passes, backward passes and the optimizer
// differ.
#include "analyzers/model/pace/log.h"

// A cycle must leave less than this share of the differences between neighbouring stretches.
#define UNEXPLAINED 0.5
#define DEVIATIONS 3.3
#define AS_GOOD 1.3
#define LEAST_DIFFERENCE 0.03

enum {
    FEWEST_STRETCHES = 24, // among fewer, noise alone fits some cycle
    MOST_STRETCHES = 4096,
    LONGEST_CYCLE = 1024,
    // A longer cycle of whole patterns is more likely one of evaluations than of accumulation.
    LONGEST_ACCUMULATION = 9,
    FEWEST_CYCLES = 9,
};

// From one cut to the next. A host's pauses and waits for its GPU disturb the two measures of
// compute in opposite ways, so a difference counts only as far as both show it.
struct stretch {
    float own, on_gpu, calls; // over their means
    float seconds;
    bool has_scalar;
};

static struct stretch stretch_of(const struct lane *lane, unsigned first, unsigned end)
{
    struct stretch stretch = {
        .seconds = elapsed(ENTRY(lane, first - 1)->end, ENTRY(lane, end - 1)->start)};
    for (unsigned i = first; i < end; i++) {
        const struct node *node = &ENTRY(lane, i)->node;
        stretch.own += node->back ? 0 : node->delay;
        stretch.on_gpu += node->back ? 0 : node->delay - node->host;
        stretch.calls += node->is_bulk;
        stretch.has_scalar |= !node->is_bulk && node->operation == OPERATION_ALL_REDUCE;
    }
    return stretch;
}

static void normalise(struct stretch *all, unsigned count)
{
    float compute = 1e-9F, calls = 1e-9F;
    for (unsigned i = 0; i < count; i++) {
        compute += all[i].on_gpu / count;
        calls += all[i].calls / count;
    }
    for (unsigned i = 0; i < count; i++) {
        all[i].own /= compute;
        all[i].on_gpu /= compute;
        all[i].calls /= calls;
    }
}

static float compute_over(const struct stretch *a, const struct stretch *b)
{
    float own = a->own - b->own, on_gpu = a->on_gpu - b->on_gpu;
    return own * on_gpu <= 0 ? 0 : fabsf(own) < fabsf(on_gpu) ? own : on_gpu;
}

// The mean squared difference at that lag, which is the autocorrelation upside down. Gives up once
// it is sure to pass the bound. The two largest are left out: a lone hiccup differs from both its
// neighbours, but near either end from only one stretch at a longer lag, which would seem to fit.
static double difference_at(const struct stretch *all, unsigned count, unsigned lag, double bound)
{
    double sum = 0, largest = 0, second = 0;
    for (unsigned i = lag; i < count && sum <= bound * (count - lag); i++) {
        float compute = compute_over(&all[i], &all[i - lag]);
        float calls = all[i].calls - all[i - lag].calls;
        double square = MIN(compute * compute + calls * calls, 1);
        sum += fmin(square, second);
        second = fmax(second, fmin(square, largest));
        largest = fmax(largest, square);
    }
    return sum / (count - lag);
}

// The median by which that phase of a cycle outlasts the phase `back` before it; 0 unless it mostly
// does.
static double lead_over(const struct stretch *all, unsigned count, unsigned cycle, unsigned phase,
                        unsigned back)
{
    g_autoptr(GArray) leads = reals_new();
    double signs = 0;
    for (unsigned i = cycle + phase; i < count; i += cycle) {
        float lead = compute_over(&all[i], &all[i - back]);
        reals_add(leads, lead);
        signs += COMPARE(lead, 0);
    }
    return leads->len && signs >= DEVIATIONS * sqrt(leads->len) ? reals_median(leads) : 0;
}

// Micro-batches differ by little but noise, and one of them has the optimizer beside it. Returns by
// how much that one outlasts all the others. An evaluation adds more than an optimizer does.
static double optimizer_in(const struct stretch *all, unsigned count, unsigned cycle)
{
    double most = 0;
    for (unsigned phase = 0; phase < cycle; phase++) {
        double least = INFINITY;
        for (unsigned back = 1; back < cycle && least > most; back++)
            least = fmin(least, lead_over(all, count, cycle, phase, back));
        most = fmax(most, least);
    }
    return cycle > LONGEST_ACCUMULATION && most > 1 ? 0 : most;
}

// A long accumulation is looked for only where a scalar, such as the gradients' norm, marks it.
static unsigned accumulation_of(const struct stretch *all, unsigned count)
{
    g_autoptr(GArray) spacings = reals_new();
    for (unsigned i = 1, last = 0; i < count; i++) {
        reals_add(spacings, last && all[i].has_scalar ? i - last : NAN);
        last = all[i].has_scalar ? i : last;
    }
    unsigned marked = spacings->len ? reals_median(spacings) : 0;
    unsigned best = 1;
    double most = LEAST_DIFFERENCE / 2;
    for (unsigned cycle = 2; cycle <= MAX(marked, LONGEST_ACCUMULATION); cycle++) {
        double lead =
            cycle <= LONGEST_ACCUMULATION || cycle == marked ? optimizer_in(all, count, cycle) : 0;
        best = lead > most ? cycle : best;
        most = fmax(most, lead);
    }
    return best;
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
        if (difference < bound && best - difference > LEAST_DIFFERENCE * LEAST_DIFFERENCE) {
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
    if (cuts->len <= FEWEST_STRETCHES)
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
    normalise(all, count);
    unsigned longest =
        MAX(are_alike ? count / FEWEST_CYCLES : 0, MIN(LONGEST_ACCUMULATION, count / 3));
    unsigned cycle = cycle_of(all, count, MIN(longest, LONGEST_CYCLE));
    unsigned accumulation = accumulation_of(all, count);
    if (accumulation > 1 && difference_at(all, count, cycle, INFINITY) >
                                UNEXPLAINED * difference_at(all, count, accumulation, INFINITY))
        cycle = accumulation;
    for (unsigned i = first_of_cycle(all, count, cycle); i < cuts->len; i += cycle)
        at[kept++] = at[i];
    g_array_set_size(cuts, kept);
}
