#include "analyzers/diagnose/slowdowns/inquiry.h"

#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

// Without MPS, processes on one GPU take turns of a little over 2 ms.
#define TIME_SLICE 3e-3F
// If no shape is this common, steps have none, and all are compared.
#define USUAL_SHARE 0.4

enum {
    LARGEST_SAMPLE = 64,
    SAMPLE_NODES = 1 << 20,
};

static bool is_timed(const struct step *step)
{
    return step->seconds > 0;
}

// Evaluation, checkpoints and warm-up give a step other operations.
static GPtrArray *usual_steps(const struct team *team)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    intptr_t most = 0, windows = 0;
    uint64_t usual = 0;
    EACH (struct step, step, team->steps) {
        intptr_t count = (intptr_t)g_hash_table_lookup(counts, KEY(step->shape)) + 1;
        g_hash_table_insert(counts, KEY(step->shape), KEY(count));
        usual = count > most ? step->shape : usual;
        most = MAX(most, count);
        windows += step->is_window;
    }
    bool in_windows = 2 * windows > team->steps->len;
    bool has_shape = !in_windows && most >= USUAL_SHARE * team->steps->len;
    GPtrArray *steps = g_ptr_array_new();
    EACH (struct step, step, team->steps)
        if (is_timed(step) && step->is_window == in_windows && (!has_shape || step->shape == usual))
            g_ptr_array_add(steps, step);
    return steps;
}

static const struct step *find_model(GPtrArray *steps)
{
    const struct step *model = NULL;
    for (unsigned i = 0; i < steps->len && (!model || i <= steps->len / 2); i++)
        model = ((struct step *)steps->pdata[i])->graph ? steps->pdata[i] : model;
    return model;
}

// The last of n processes in the rotation trails the mean of the others by n / 2 slices.
static void find_turns(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct process, process, inquiry->diagnosis->job->processes) {
        g_autoptr(GPtrArray) devices = table_values(process->devices);
        EACH (struct device, device, devices)
            g_hash_table_insert(users, device->uuid,
                                KEY((intptr_t)g_hash_table_lookup(users, device->uuid) + 1));
    }
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++) {
        const struct device *device = rank_device(TEAM_RANK(inquiry, place));
        intptr_t count = device ? (intptr_t)g_hash_table_lookup(users, device->uuid) : 0;
        inquiry->turns[place] = count > 1 && !device->mps ? count * TIME_SLICE / 2 : 0;
        inquiry->shares_gpu |= count > 1;
        inquiry->takes_turns |= inquiry->turns[place] > 0;
    }
}

static void find_levels(struct inquiry *inquiry)
{
    unsigned count = inquiry->steps->len;
    g_autofree double *seconds = g_new(double, count);
    for (unsigned i = 0; i < count; i++)
        seconds[i] = STEP(inquiry, i)->seconds;
    // The length of a window says nothing of the job's speed.
    inquiry->levels =
        changes_find_levels(seconds, count, inquiry->model->is_window ? INFINITY : VERIFIED_CHANGE);
    inquiry->typical = median_of_reals(seconds, count);
}

static void free_suspect(struct suspect *suspect)
{
    g_free(suspect->episode.active);
    g_ptr_array_unref(suspect->culprits);
    g_free(suspect->excess);
    for (unsigned i = 0; suspect->routes && i < suspect->routes->len; i++)
        g_free(AT(suspect->routes, struct slow_route, i)->ratios);
    g_clear_pointer(&suspect->routes, g_array_unref);
    g_ptr_array_unref(suspect->evidence);
    g_free(suspect->summary);
    g_free(suspect);
}

struct inquiry *inquiry_open(struct diagnosis *diagnosis, const struct team *team)
{
    g_autoptr(GPtrArray) steps = usual_steps(team);
    const struct step *model = find_model(steps);
    if (steps->len < FEWEST_STEPS || !model)
        return NULL;
    struct inquiry *inquiry = g_new(struct inquiry, 1);
    *inquiry =
        (struct inquiry){.diagnosis = diagnosis,
                         .team = team,
                         .layout = layout_find(team, model),
                         .steps = g_steal_pointer(&steps),
                         .model = model,
                         .suspects = g_ptr_array_new_with_free_func((GDestroyNotify)free_suspect),
                         .is_explained = g_new0(bool, team->ranks->len),
                         .turns = g_new(float, team->ranks->len)};
    find_turns(inquiry);
    find_levels(inquiry);
    return inquiry;
}

void inquiry_close(struct inquiry *inquiry)
{
    layout_free(inquiry->layout);
    g_ptr_array_unref(inquiry->steps);
    g_array_unref(inquiry->levels);
    g_ptr_array_unref(inquiry->suspects);
    g_free(inquiry->is_explained);
    g_free(inquiry->usual_host);
    g_free(inquiry->turns);
    g_free(inquiry);
}

struct suspect *suspect_add(struct inquiry *inquiry, enum cause cause, struct episode episode,
                            remover *remove)
{
    struct suspect *suspect = g_new(struct suspect, 1);
    *suspect = (struct suspect){.cause = cause,
                                .episode = episode,
                                .remove = remove,
                                .culprits = g_ptr_array_new(),
                                .place = -1,
                                .slowdown = 1,
                                .evidence = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(inquiry->suspects, suspect);
    return suspect;
}

GPtrArray *inquiry_sample(const struct inquiry *inquiry, const bool *wanted)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (unsigned i = 0; i < inquiry->steps->len; i++)
        if (STEP(inquiry, i)->graph && (!wanted || wanted[i]))
            g_ptr_array_add(all, inquiry->steps->pdata[i]);
    unsigned room = SAMPLE_NODES / MAX(inquiry->model->graph->first[inquiry->team->ranks->len], 1);
    unsigned count = MIN(all->len, CLAMP(room, 2, LARGEST_SAMPLE));
    GPtrArray *sample = g_ptr_array_new();
    for (unsigned i = 0; i < count; i++)
        g_ptr_array_add(sample, all->pdata[(2 * i + 1) * all->len / (2 * count)]);
    return sample;
}

static int by_number(const void *left, const void *right)
{
    const struct step *const *a = left, *const *b = right;
    return COMPARE((*a)->number, (*b)->number);
}

unsigned inquiry_index(const struct inquiry *inquiry, const struct step *step)
{
    void **found =
        bsearch(&step, inquiry->steps->pdata, inquiry->steps->len, sizeof step, by_number);
    return found - inquiry->steps->pdata;
}

const char *words_seconds(double seconds)
{
    return words_duration((int64_t)fmin(fmax(seconds, 0) * SECOND, (double)FOREVER));
}
