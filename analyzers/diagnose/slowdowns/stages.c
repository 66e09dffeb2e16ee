// Does one stage of a pipeline have more work than the others, on all of its ranks?
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

#define LEAST_RATIO 1.1 // to the mean of the other stages

// What follows the gradients' reduction is the optimizer and the next batch, and not a pass.
bool is_in_passes(const struct layout *layout, const struct graph *graph, unsigned place,
                  const struct node *node)
{
    const struct node *first = graph->nodes + graph->first[place];
    const struct node *before =
        node > first ? node - 1 : graph->nodes + graph->first[place + 1] - 1;
    return !node->back && (layout_use(layout, node_route(graph, before)) >= USE_TENSOR ||
                           (node->operation == OPERATION_SEND && !node->joined) ||
                           layout_use(layout, node_route(graph, node)) == USE_TENSOR);
}

static double work_of(const struct layout *layout, const struct peers *stage,
                      const struct graph *graph, const float *delays)
{
    g_autoptr(GArray) sums = reals_new();
    for (unsigned i = 0; i < stage->places->len; i++) {
        double sum = 0;
        EACH_NODE (node, graph, PEER(stage, i))
            if (is_in_passes(layout, graph, PEER(stage, i), node))
                sum += delays ? delays[node - graph->nodes] : node->delay;
        reals_add(sums, sum);
    }
    return delays ? reals_trimmed_mean(sums, 0) : reals_median(sums);
}

double stage_compute(const struct layout *layout, const struct peers *stage, GPtrArray *steps)
{
    g_autoptr(GArray) works = reals_new();
    EACH (struct step, step, steps)
        reals_add(works, work_of(layout, stage, step->graph, NULL));
    return reals_trimmed_mean(works, 0.1);
}

void remove_heavy_stages(const struct inquiry *inquiry, const struct suspect *suspect,
                         unsigned index, struct variant *variant)
{
    (void)suspect;
    const struct layout *layout = inquiry->layout;
    const struct graph *graph = STEP(inquiry, index)->graph;
    g_autofree double *works = g_new(double, layout->stages);
    double mean = 0;
    EACH (struct peers, peers, layout->groups)
        if (peers->stage >= 0)
            mean += (works[peers->stage] = work_of(layout, peers, graph, variant->delays)) /
                    layout->stages;
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++) {
        int stage = layout->peers_of[place]->stage;
        if (stage < 0 || !(works[stage] > 0))
            continue;
        EACH_NODE (node, graph, place)
            if (is_in_passes(layout, graph, place, node))
                variant->delays[node - graph->nodes] *= mean / works[stage];
    }
}

static void describe(const struct inquiry *inquiry, struct suspect *suspect,
                     const struct peers *stage)
{
    g_autoptr(GPtrArray) ranks = layout_ranks(inquiry->layout, stage);
    unsigned stages = inquiry->layout->stages, number = stage->stage + 1;
    const char *which = number == stages ? "The last pipeline stage"
                        : number == 1    ? "The first pipeline stage"
                                         : words_format("Pipeline stage %u of %u", number, stages);
    suspect->summary = g_strdup_printf("%s has %.0f%% more work than the others; no host is bad.",
                                       which, 100 * (suspect->ratio - 1));
    ADD_LINE(suspect->evidence, "it runs on %s%s", words_ranks(ranks),
             ranks->len == 1 ? ", with no peer to show whether the work or the GPU is to blame"
                             : "");
}

void suspect_stages(struct inquiry *inquiry)
{
    const struct layout *layout = inquiry->layout;
    if (layout->stages < 2 || inquiry->team->on_host)
        return;
    g_autoptr(GPtrArray) sample = inquiry_sample(inquiry, NULL);
    const struct peers *heaviest = NULL;
    double most = 0, sum = 0;
    EACH (struct peers, peers, layout->groups) {
        double work = peers->stage < 0 ? 0 : stage_compute(layout, peers, sample);
        heaviest = work > most ? peers : heaviest;
        most = fmax(most, work);
        sum += work;
    }
    double others = fmax((sum - most) / (layout->stages - 1), 1e-9);
    if (!heaviest || most < LEAST_RATIO * others ||
        (heaviest->places->len == 1 && inquiry->is_explained[PEER(heaviest, 0)]))
        return;
    unsigned steps = inquiry->steps->len;
    struct suspect *suspect = suspect_add(inquiry, CAUSE_HEAVY_STAGE,
                                          episode_between(0, steps, steps), remove_heavy_stages);
    suspect->ratio = most / others;
    suspect->extra = most - others;
    describe(inquiry, suspect, heaviest);
}
