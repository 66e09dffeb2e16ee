// Are some routes' transfers slow for their volume? A route is set against its siblings, which
// carry the same operations over as many ranks and hosts, and against its own past.
#include "analyzers/diagnose/slowdowns/comparison.h"
#include "analyzers/model/statistics.h"
#include "tracer/format/hash.h"

#define LEAST_RATIO 1.2

struct siblings {
    GPtrArray *routes;
    struct comparison *comparison; // of the seconds that each would take for its usual volume
};

struct standing {
    struct siblings *siblings;
    unsigned series;
    double bytes; // in the model step
};

struct survey {
    struct inquiry *inquiry;
    GPtrArray *families;   // of struct siblings
    GHashTable *standings; // by route
    GArray *slow;
    GPtrArray *sound;
    bool *active;
};

static void free_siblings(struct siblings *siblings)
{
    g_ptr_array_unref(siblings->routes);
    comparison_free(siblings->comparison);
    g_free(siblings);
}

uint64_t load_kind(const struct load *load, bool at_any_volume)
{
    const struct route *route = load->route;
    uint64_t kind = hash_mix(hash_mix(1, route->channel->expected), route->hosts);
    kind = hash_mix(kind, at_any_volume ? 0 : lround(2 * log2(load->bytes)));
    return hash_mix(kind, route_is_messages(route) ? 0 : route->operations);
}

static void find_siblings(const struct survey *survey)
{
    const struct inquiry *inquiry = survey->inquiry;
    g_autoptr(GHashTable) by_kind = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < inquiry->model->loads->len; i++) {
        const struct load *load = AT(inquiry->model->loads, struct load, i);
        const struct route *route = load->route;
        uint64_t kind = load_kind(load, inquiry->model->is_window);
        struct siblings *siblings = g_hash_table_lookup(by_kind, KEY(kind));
        if (!siblings) {
            g_hash_table_insert(by_kind, KEY(kind), siblings = g_new0(struct siblings, 1));
            g_ptr_array_add(survey->families, siblings);
            siblings->routes = g_ptr_array_new();
        }
        struct standing standing = {siblings, siblings->routes->len, load->bytes};
        g_hash_table_insert(survey->standings, (void *)route,
                            g_memdup2(&standing, sizeof standing));
        g_ptr_array_add(siblings->routes, (void *)route);
    }
    EACH (struct siblings, siblings, survey->families)
        siblings->comparison = comparison_new(inquiry, siblings->routes->len, LEAST_RATIO);
}

static void gather_loads(const struct survey *survey, unsigned step)
{
    const GArray *loads = STEP(survey->inquiry, step)->loads;
    for (unsigned i = 0; i < loads->len; i++) {
        const struct load *load = AT(loads, struct load, i);
        const struct standing *own = g_hash_table_lookup(survey->standings, load->route);
        if (!own)
            continue;
        const struct standing *first =
            g_hash_table_lookup(survey->standings, own->siblings->routes->pdata[0]);
        struct comparison *comparison = own->siblings->comparison;
        comparison_row(comparison, comparison->values, own->series)[step] =
            load->seconds * first->bytes / load->bytes;
    }
}

static double median_in(const float *by_step, const struct level *level)
{
    g_autoptr(GArray) values = reals_new();
    for (unsigned step = level->first; step < level->end; step++)
        reals_add(values, by_step[step]);
    return reals_median(values);
}

static double median_effort(const struct inquiry *inquiry, const struct level *level)
{
    g_autoptr(GArray) efforts = reals_new();
    unsigned count = inquiry->team->ranks->len;
    for (unsigned step = level->first; step < level->end; step++)
        for (unsigned place = step % (count / 16 + 1); place < count; place += count / 16 + 1)
            reals_add(efforts, STEP(inquiry, step)->efforts[place].own);
    return reals_median(efforts);
}

// Where the job has slowed and its compute has not, a route's own past is a sibling too.
static void compare_with_past(const struct survey *survey, const struct level *past,
                              const struct level *level)
{
    const struct inquiry *inquiry = survey->inquiry;
    double growth = median_effort(inquiry, level) / median_effort(inquiry, past) - 1;
    if (!(growth < (level->seconds / past->seconds - 1) / 2))
        return;
    EACH (struct siblings, siblings, survey->families) {
        struct comparison *comparison = siblings->comparison;
        for (unsigned series = 0; series < comparison->count; series++) {
            const float *values = comparison_row(comparison, comparison->values, series);
            float *excess = comparison_row(comparison, comparison->excess, series);
            double usual = median_in(values, past);
            if (!(median_in(values, level) >= LEAST_RATIO * usual))
                continue;
            for (unsigned step = level->first; step < level->end; step++)
                excess[step] = fmax(excess[step], values[step] - usual);
        }
    }
}

static void examine(const struct survey *survey, const struct siblings *siblings, unsigned series)
{
    const struct comparison *comparison = siblings->comparison;
    const float *values = comparison_row(comparison, comparison->values, series);
    const float *excess = comparison_row(comparison, comparison->excess, series);
    unsigned steps = survey->inquiry->steps->len;
    struct episode episode;
    if (comparison_finds(comparison, series, &episode) != LATE_OFTEN) {
        g_ptr_array_add(survey->sound, siblings->routes->pdata[series]);
        g_free(episode.active);
        return;
    }
    struct slow_route slow = {siblings->routes->pdata[series], g_new(float, steps)};
    for (unsigned step = 0; step < steps; step++) {
        slow.ratios[step] =
            episode.active[step] ? values[step] / fmaxf(values[step] - excess[step], 1e-9F) : 1;
        survey->active[step] |= episode.active[step];
    }
    g_array_append_val(survey->slow, slow);
    g_free(episode.active);
}

void remove_slow_routes(const struct inquiry *inquiry, const struct suspect *suspect,
                        unsigned index, struct variant *variant)
{
    (void)inquiry;
    const struct graph *graph = variant->step->graph;
    g_autoptr(GHashTable) ratios = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < suspect->routes->len; i++) {
        const struct slow_route *slow = AT(suspect->routes, struct slow_route, i);
        g_hash_table_insert(ratios, (void *)slow->route, &slow->ratios[index]);
    }
    for (unsigned i = 0; i < graph->meeting_count; i++) {
        const float *ratio = g_hash_table_lookup(ratios, graph->meetings[i].route);
        variant->transfers[i] /= ratio ? *ratio : 1;
    }
}

static void add_suspect(struct survey *survey)
{
    struct inquiry *inquiry = survey->inquiry;
    struct episode episode = episode_from(survey->active, inquiry->steps->len);
    struct suspect *suspect = suspect_add(inquiry, CAUSE_SLOW_LINK, episode, remove_slow_routes);
    suspect->routes = g_array_ref(survey->slow);
    locate_slow_routes(inquiry, suspect, survey->sound);
}

void suspect_links(struct inquiry *inquiry)
{
    // Turns on a shared GPU are spent inside the kernels.
    if (inquiry->team->on_host || inquiry->takes_turns)
        return;
    g_autoptr(GPtrArray) families = g_ptr_array_new_with_free_func((GDestroyNotify)free_siblings);
    g_autoptr(GHashTable) standings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) slow = g_array_new(false, false, sizeof(struct slow_route));
    g_autoptr(GPtrArray) sound = g_ptr_array_new();
    g_autofree bool *active = g_new0(bool, inquiry->steps->len);
    struct survey survey = {inquiry, families, standings, slow, sound, active};
    find_siblings(&survey);
    for (unsigned step = 0; step < inquiry->steps->len; step++)
        gather_loads(&survey, step);
    EACH (struct siblings, siblings, families)
        comparison_settle(siblings->comparison);
    for (unsigned i = 0; i < inquiry->levels->len; i++) {
        const struct level *past = inquiry_better_past(inquiry, i);
        if (past)
            compare_with_past(&survey, past, AT(inquiry->levels, struct level, i));
    }
    EACH (struct siblings, siblings, families) {
        comparison_count(siblings->comparison);
        for (unsigned series = 0; series < siblings->routes->len; series++)
            examine(&survey, siblings, series);
    }
    if (slow->len > 0)
        add_suspect(&survey);
}
