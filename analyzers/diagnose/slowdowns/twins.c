// What would a straggler's step have been? At each point, that of a typical peer: its twin.
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

// A twin's gap that is below this share of the expected one was spent beside a waiting kernel.
#define HIDDEN_SHARE 0.5
// The share of a twin's visible compute that is taken to be whole gaps, with no part hidden.
#define LEAST_HIDDEN 0.35

// Two ranks' nodes in a step. Each began it at its own point of the cycle.
struct pairing {
    const struct node *own, *twin;
    unsigned count, shift;
};

static int find_twin(const struct inquiry *inquiry, const struct suspect *suspect, unsigned index)
{
    const struct effort *efforts = STEP(inquiry, index)->efforts;
    const struct peers *peers = inquiry->layout->peers_of[suspect->place];
    float typical = efforts[suspect->place].own - suspect->excess[index], nearest = INFINITY;
    int twin = -1;
    for (unsigned i = 0; i < peers->places->len; i++) {
        float distance = fabsf(efforts[PEER(peers, i)].own - typical);
        if ((int)PEER(peers, i) != suspect->place && distance < nearest) {
            nearest = distance;
            twin = PEER(peers, i);
        }
    }
    return twin;
}

static const struct node *twin_at(const struct pairing *pairing, unsigned index)
{
    return &pairing->twin[(index + pairing->shift) % pairing->count];
}

static bool is_aligned(const struct pairing *pairing)
{
    for (unsigned i = 0; i < pairing->count; i++)
        if (pairing->own[i].kind != twin_at(pairing, i)->kind)
            return false;
    return true;
}

// Peers have most likely issued as many operations, so that shift is tried first.
static bool pair_up(const struct graph *graph, unsigned place, unsigned twin,
                    struct pairing *pairing)
{
    int64_t count = graph->first[place + 1] - graph->first[place];
    if (!count || count != graph->first[twin + 1] - graph->first[twin])
        return false;
    int64_t likeliest = (int32_t)(graph->serials[place] - graph->serials[twin]) % count + count;
    *pairing = (struct pairing){graph->nodes + graph->first[place],
                                graph->nodes + graph->first[twin], count, 0};
    for (int64_t tried = 0; tried < count; tried++) {
        pairing->shift = (likeliest + (tried % 2 ? count - 1 - tried / 2 : tried / 2)) % count;
        if (is_aligned(pairing))
            return true;
    }
    return false;
}

static float gap_of(const struct node *node)
{
    return node->back ? 0 : node->delay;
}

struct weighed {
    double ratio, weight;
};

// The ratio of the gaps, below which lies that share of the twin's time on its GPU.
static double factor_at(const struct pairing *pairing, double share)
{
    g_autofree struct weighed *all = g_new(struct weighed, pairing->count);
    unsigned count = 0;
    double sum = 0;
    for (unsigned i = 0; i < pairing->count; i++) {
        const struct node *own = &pairing->own[i], *twin = twin_at(pairing, i);
        double weight = gap_of(twin) - twin->host;
        if (weight <= 0 || own->back)
            continue;
        all[count++] = (struct weighed){own->delay / twin->delay, weight};
        sum += weight;
    }
    qsort(all, count, sizeof *all, compare_reals);
    double left = share * sum;
    for (unsigned i = 0; i < count; i++)
        if ((left -= all[i].weight) <= 0)
            return all[i].ratio;
    return NAN;
}

// Gradients and weights may travel beside the compute. A twin then computes while its last kernel
// waits, and its gap shows too little. The straggler's own gap, at the twin's speed, says more.
static float ideal_gap(const struct layout *layout, const struct graph *graph,
                       const struct pairing *pairing, unsigned index, double factor)
{
    unsigned previous = (index + pairing->count - 1) % pairing->count;
    const struct node *own = &pairing->own[index], *twin = twin_at(pairing, index);
    const struct node *before = twin_at(pairing, previous);
    const struct meeting *meeting = &graph->meetings[before->meeting];
    float waited = before->duration - pairing->own[previous].duration;
    float computed = factor > 1 ? own->delay : own->delay - fmaxf(own->host - twin->host, 0);
    float expected = (computed + meeting->transfer) / factor - meeting->transfer;
    bool may_overlap = layout_use(layout, meeting->route) == USE_DATA;
    if (gap_of(twin) >= (may_overlap ? 1 : HIDDEN_SHARE) * expected)
        return gap_of(twin);
    return fminf(expected, gap_of(twin) + fmaxf(waited, 0));
}

static void shorten_evenly(const struct suspect *suspect, unsigned index, struct variant *variant)
{
    const struct graph *graph = variant->step->graph;
    const struct effort *effort = &variant->step->efforts[suspect->place];
    bool on_host = suspect->cause == CAUSE_LATE_HOST;
    float share = fminf(suspect->excess[index] / (on_host ? effort->host : effort->own), 1);
    EACH_NODE (node, graph, suspect->place)
        variant->delays[node - graph->nodes] -= share * (on_host ? node->host : node->delay);
}

void remove_straggler(const struct inquiry *inquiry, const struct suspect *suspect, unsigned index,
                      struct variant *variant)
{
    const struct graph *graph = variant->step->graph;
    int twin = find_twin(inquiry, suspect, index);
    struct pairing pairing;
    if (twin < 0 || !pair_up(graph, suspect->place, twin, &pairing)) {
        shorten_evenly(suspect, index, variant);
        return;
    }
    double factor =
        suspect->cause == CAUSE_SLOW_GPU ? fmax(factor_at(&pairing, LEAST_HIDDEN), 1) : 1;
    float *delays = variant->delays + graph->first[suspect->place];
    for (unsigned i = 0; i < pairing.count; i++)
        delays[i] = pairing.own[i].back ? delays[i] / factor
                                        : ideal_gap(inquiry->layout, graph, &pairing, i, factor);
}

double straggler_least_factor(const struct inquiry *inquiry, const struct suspect *suspect)
{
    g_autoptr(GPtrArray) sample = inquiry_sample(inquiry, suspect->episode.active);
    g_autoptr(GArray) factors = reals_new();
    EACH (struct step, step, sample) {
        int twin = find_twin(inquiry, suspect, inquiry_index(inquiry, step));
        struct pairing pairing;
        if (twin >= 0 && pair_up(step->graph, suspect->place, twin, &pairing))
            reals_add(factors, factor_at(&pairing, LEAST_HIDDEN));
    }
    return reals_median(factors);
}
