// What would a straggler's step have been? At each point, that of a typical peer: its twin.
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

// A twin's gap that is below this share of the expected one was spent beside a waiting kernel.
#define HIDDEN_SHARE 0.5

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
static bool pair_up(const struct graph *graph, unsigned place, unsigned twin, struct pairing *pairing)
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

// How much slower it computes, judged mostly where the twin's gaps are long, and so least hidden.
static double factor_of(const struct pairing *pairing)
{
    double own = 0, twin = 0;
    for (unsigned i = 0; i < pairing->count; i++) {
        double weight = gap_of(twin_at(pairing, i));
        own += weight * gap_of(&pairing->own[i]);
        twin += weight * weight;
    }
    return twin > 0 ? fmax(own / twin, 1) : 1;
}

// Where communication overlaps compute, a twin computes while its last kernel waits, and its gap shows
// little. The straggler's own gap, at the twin's speed, then says more.
static float ideal_gap(const struct graph *graph, const struct pairing *pairing, unsigned index,
                       double factor)
{
    unsigned previous = (index + pairing->count - 1) % pairing->count;
    const struct node *own = &pairing->own[index], *twin = twin_at(pairing, index);
    const struct node *before = twin_at(pairing, previous);
    float transfer = graph->meetings[before->meeting].transfer;
    float waited = before->duration - pairing->own[previous].duration;
    float computed = factor > 1 ? own->delay : own->delay - fmaxf(own->host - twin->host, 0);
    float expected = (computed + transfer) / factor - transfer;
    if (gap_of(twin) >= HIDDEN_SHARE * expected)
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
    double factor = suspect->cause == CAUSE_SLOW_GPU ? factor_of(&pairing) : 1;
    float *delays = variant->delays + graph->first[suspect->place];
    for (unsigned i = 0; i < pairing.count; i++)
        delays[i] = pairing.own[i].back ? delays[i] / factor : ideal_gap(graph, &pairing, i, factor);
}
