// The job's steps, groups and bubbles, and what all straggling costs, blameworthy or not.
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

static void remove_slow_transfers(const struct inquiry *inquiry, const struct suspect *suspect,
                                  unsigned index, struct variant *variant)
{
    (void)suspect;
    const struct step *step = STEP(inquiry, index);
    g_autoptr(GHashTable) rates =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) ratios = g_hash_table_new(NULL, NULL);
    g_autofree float *by_load = g_new(float, step->loads->len);
    for (unsigned i = 0; i < step->loads->len; i++) {
        const struct load *load = AT(step->loads, struct load, i);
        if (!g_hash_table_contains(rates, KEY(load_kind(load, false))))
            g_hash_table_insert(rates, KEY(load_kind(load, false)), reals_new());
        reals_add(g_hash_table_lookup(rates, KEY(load_kind(load, false))),
                  load->seconds / load->bytes);
    }
    g_autoptr(GPtrArray) kinds = table_values(rates);
    EACH (GArray, kind, kinds)
        g_array_sort(kind, compare_reals);
    for (unsigned i = 0; i < step->loads->len; i++) {
        const struct load *load = AT(step->loads, struct load, i);
        const GArray *kind = g_hash_table_lookup(rates, KEY(load_kind(load, false)));
        by_load[i] = load->seconds > 0 && kind->len
                         ? *AT(kind, double, (kind->len - 1) / 2) * load->bytes / load->seconds
                         : 1;
        g_hash_table_insert(ratios, (void *)load->route, &by_load[i]);
    }
    for (unsigned i = 0; i < step->graph->meeting_count; i++) {
        const float *ratio = g_hash_table_lookup(ratios, step->graph->meetings[i].route);
        variant->transfers[i] *= ratio ? *ratio : 1;
    }
}

// Against a job with the mean compute on every rank and stage, and median transfers.
static double ideal_slowdown(const struct inquiry *inquiry)
{
    unsigned steps = inquiry->steps->len;
    struct episode always = episode_between(0, steps, steps);
    struct suspect all[] = {{.episode = always, .remove = remove_unevenness},
                            {.episode = always, .remove = remove_heavy_stages},
                            {.episode = always, .remove = remove_slow_transfers}};
    g_autoptr(GPtrArray) removed = g_ptr_array_new();
    for (unsigned i = 0; i < G_N_ELEMENTS(all); i++)
        g_ptr_array_add(removed, &all[i]);
    double slowdown = cost_gain(inquiry, &always, removed);
    g_free(always.active);
    return slowdown;
}

static void describe_stages(const struct inquiry *inquiry, GArray *stages)
{
    const struct layout *layout = inquiry->layout;
    g_autoptr(GPtrArray) sample = inquiry_sample(inquiry, NULL);
    g_array_set_size(stages, layout->stages);
    EACH (struct peers, peers, layout->groups)
        if (peers->stage >= 0)
            *AT(stages, struct stage, peers->stage) =
                (struct stage){layout_ranks(layout, peers), stage_compute(layout, peers, sample),
                               bubbles_of(layout, peers, sample)};
}

int64_t inquiry_time(const struct inquiry *inquiry, unsigned index)
{
    return job_time(TEAM_RANK(inquiry, 0)->process, MIN(STEP(inquiry, index)->began, FOREVER));
}

struct pacing *pacing_describe(const struct inquiry *inquiry)
{
    struct pacing *pacing = g_new(struct pacing, 1);
    *pacing = (struct pacing){.count = inquiry->team->step_count,
                              .in_windows = inquiry->model->is_window,
                              .seconds = inquiry->typical,
                              .ideal_slowdown = ideal_slowdown(inquiry),
                              .changes = g_array_new(false, false, sizeof(struct change)),
                              .data = inquiry->layout->replicas,
                              .tensor = inquiry->layout->tensor_size,
                              .stages = g_array_new(false, true, sizeof(struct stage))};
    for (unsigned i = 1; i < inquiry->levels->len; i++) {
        const struct level *level = AT(inquiry->levels, struct level, i);
        struct change change = {STEP(inquiry, level->first)->number,
                                inquiry_time(inquiry, level->first),
                                level->seconds / level[-1].seconds};
        g_array_append_val(pacing->changes, change);
    }
    if (inquiry->layout->stages > 1)
        describe_stages(inquiry, pacing->stages);
    return pacing;
}

void pacing_free(struct pacing *pacing)
{
    for (unsigned i = 0; i < pacing->stages->len; i++)
        g_ptr_array_unref(AT(pacing->stages, struct stage, i)->ranks);
    g_array_unref(pacing->stages);
    g_array_unref(pacing->changes);
    g_free(pacing);
}
