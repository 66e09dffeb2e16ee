// What does a suspect cost? Its steps are replayed with and without it, and the difference is taken
// off their measured time.
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

#define LEAST_REMAINDER 0.02 // of a step
// How far the job's own unhindered steps may raise what the replay gives.
#define MEASURE_OVER_REPLAY 1.1

enum {
    MOST_REPLAYED = 16,
    FEWEST_UNHINDERED = 8,
};

struct removal {
    const struct inquiry *inquiry;
    GPtrArray *suspects;
    const struct suspect *spared;
};

static void remove_suspects(struct variant *variant, const void *context)
{
    const struct removal *removal = context;
    unsigned index = inquiry_index(removal->inquiry, variant->step);
    EACH (struct suspect, suspect, removal->suspects)
        if (suspect != removal->spared && suspect->remove && suspect->episode.active[index])
            suspect->remove(removal->inquiry, suspect, index, variant);
}

static double replay_without(const struct inquiry *inquiry, GPtrArray *sample, GPtrArray *suspects,
                             const struct suspect *spared)
{
    struct removal removal = {inquiry, suspects, spared};
    return replay_steps(inquiry->team, sample, suspects ? remove_suspects : NULL, &removal);
}

// A checkpoint or a stall in one step would hide what the others lose.
static GPtrArray *sample_of(const struct inquiry *inquiry, const bool *active, double *measured)
{
    GPtrArray *sample = inquiry_sample(inquiry, active);
    g_autoptr(GArray) times = reals_new();
    EACH (struct step, step, sample)
        reals_add(times, step->seconds);
    double longest = 1.5 * reals_quantile(times, 0.75);
    *measured = 0;
    for (unsigned i = sample->len; i-- > 0;) {
        const struct step *step = sample->pdata[i];
        if (step->seconds > longest)
            g_ptr_array_remove_index(sample, i);
        else
            *measured += step->seconds;
    }
    return sample;
}

static double remainder_of(double measured, double saved)
{
    return CLAMP(measured - saved, LEAST_REMAINDER * measured, measured);
}

static double step_time(const struct inquiry *inquiry, const bool *active, bool wanted,
                        unsigned fewest)
{
    g_autoptr(GArray) times = reals_new();
    for (unsigned i = 0; i < inquiry->steps->len; i++)
        if (active[i] == wanted)
            reals_add(times, STEP(inquiry, i)->seconds);
    return times->len >= fewest ? reals_trimmed_mean(times, 0.15) : NAN;
}

double episode_step_time(const struct inquiry *inquiry, const struct episode *episode)
{
    return step_time(inquiry, episode->active, true, 1);
}

// A replay cannot see compute that ran beside a waiting kernel. Steps that were spared show it all.
static double checked_against_past(const struct inquiry *inquiry, const struct episode *episode,
                                   double replayed)
{
    g_autofree bool *involved = g_memdup2(episode->active, inquiry->steps->len);
    bool is_steady = episode->count > 0.8 * (episode->end - episode->first);
    for (unsigned i = episode->first; is_steady && i < episode->end; i++)
        involved[i] = true;
    double measured = step_time(inquiry, episode->active, true, 1) /
                      step_time(inquiry, involved, false, FEWEST_UNHINDERED);
    if (inquiry->model->is_window || !(measured > 1 + (replayed - 1) / 3))
        return replayed;
    return fmin(measured, replayed * MEASURE_OVER_REPLAY);
}

// From the slowdown of the active steps to that of all between the first and the last.
static double spread_over(const struct inquiry *inquiry, const struct episode *episode,
                          double slowdown, double *lost)
{
    double active = 0, all = 0;
    for (unsigned i = episode->first; i < episode->end; i++) {
        active += episode->active[i] ? STEP(inquiry, i)->weight : 0;
        all += STEP(inquiry, i)->weight;
    }
    *lost = active * step_time(inquiry, episode->active, true, 1) * (1 - 1 / slowdown);
    return 1 + (slowdown - 1) * active / all;
}

static double roughly(const struct inquiry *inquiry, const struct suspect *suspect)
{
    double measured = step_time(inquiry, suspect->episode.active, true, 1);
    return measured / remainder_of(measured, suspect->extra);
}

// Stragglers hide behind each other, so each is judged with all the others gone.
static double slowdown_from(const struct inquiry *inquiry, const struct suspect *suspect)
{
    double measured;
    g_autoptr(GPtrArray) sample = sample_of(inquiry, suspect->episode.active, &measured);
    if (sample->len == 0)
        return roughly(inquiry, suspect);
    double actual = replay_without(inquiry, sample, NULL, NULL);
    double ideal = replay_without(inquiry, sample, inquiry->suspects, NULL);
    if (inquiry->suspects->len == 1)
        return checked_against_past(inquiry, &suspect->episode,
                                    measured / remainder_of(measured, actual - ideal));
    double alone = replay_without(inquiry, sample, inquiry->suspects, suspect);
    return 1 + fmax(alone - ideal, 0) / remainder_of(measured, actual - ideal);
}

void cost_suspects(struct inquiry *inquiry, unsigned first)
{
    for (unsigned i = first; i < inquiry->suspects->len; i++) {
        struct suspect *suspect = inquiry->suspects->pdata[i];
        bool is_rough = suspect->place >= 0 && i - first >= MOST_REPLAYED;
        double slowdown = is_rough ? roughly(inquiry, suspect) : slowdown_from(inquiry, suspect);
        suspect->peak = slowdown;
        suspect->slowdown = spread_over(inquiry, &suspect->episode, slowdown, &suspect->lost);
    }
}

double cost_gain(const struct inquiry *inquiry, const struct episode *episode, GPtrArray *removed)
{
    double measured;
    g_autoptr(GPtrArray) sample = sample_of(inquiry, episode->active, &measured);
    if (sample->len == 0)
        return 1;
    double saved = replay_without(inquiry, sample, NULL, NULL) -
                   replay_without(inquiry, sample, removed, NULL);
    return measured / remainder_of(measured, saved);
}

double cost_total(const struct inquiry *inquiry, double *lost)
{
    unsigned steps = inquiry->steps->len, replayed = 0;
    g_autofree bool *active = g_new0(bool, steps);
    double worst = 1, most = 0, together = 1, also_lost = 0;
    EACH (struct suspect, suspect, inquiry->suspects) {
        if (!suspect->remove) {
            together = suspect->slowdown;
            also_lost = suspect->lost;
            continue;
        }
        replayed++;
        worst = fmax(worst, suspect->slowdown);
        most = fmax(most, suspect->lost);
        for (unsigned i = 0; i < steps; i++)
            active[i] |= suspect->episode.active[i];
    }
    if (replayed > 1) {
        struct episode episode = episode_from(active, steps);
        double gain = cost_gain(inquiry, &episode, inquiry->suspects);
        double slowdown =
            spread_over(inquiry, &episode, checked_against_past(inquiry, &episode, gain), lost);
        worst = gain > 1 ? slowdown : worst;
        most = fmax(most, *lost);
        g_free(episode.active);
    }
    *lost = most + also_lost;
    return worst * together;
}

double cost_of_run(const struct inquiry *inquiry, double lost)
{
    double seconds = 0;
    EACH (struct step, step, inquiry->team->steps)
        seconds += step->weight * step->seconds;
    return seconds / remainder_of(seconds, lost);
}
