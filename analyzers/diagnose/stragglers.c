// Is the job slower than it could be, and why? Each kind of suspect is looked for, and kept if the
// replay shows that it costs real time.
#include <inttypes.h>

#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

// Slowdowns of the job. Imbalance needs more, since every job has some.
#define LEAST_FROM_CULPRIT 1.045
#define LEAST_FROM_IMBALANCE 1.095
#define WHILE_ACTIVE 1.1
// Seconds: in a step, and in all.
#define JITTER 1e-3
#define WORTH_TELLING 1
#define PLAINLY_UNEVEN 1.2
#define STEADY_SHARE 0.75
// Of a rank's own work, to be worth a note where it costs nothing.
#define WORTH_WATCHING 1.1

enum {
    MOST_WATCHED = 8,
    STEADY_STEPS = 20,
};

static int most_extra_first(const void *left, const void *right)
{
    const struct suspect *const *a = left, *const *b = right;
    return COMPARE((*b)->extra * (*b)->episode.count, (*a)->extra * (*a)->episode.count);
}

static int costliest_first(const void *left, const void *right)
{
    const struct suspect *const *a = left, *const *b = right;
    return COMPARE((*b)->lost, (*a)->lost);
}

// One that comes in bursts may cost less over all, if it costs more while it is there.
static bool is_costly(const struct suspect *suspect, double least)
{
    // A replay makes too little of uneven compute that overlaps communication.
    if (suspect->cause == CAUSE_DATA_IMBALANCE && suspect->ratio >= PLAINLY_UNEVEN)
        least = 1 + (least - 1) / 3;
    bool is_bursty = suspect->cause == CAUSE_ROTATING_PAUSE || episode_is_bursty(&suspect->episode);
    return suspect->slowdown >= least ||
           (is_bursty && suspect->peak >= WHILE_ACTIVE && suspect->slowdown - 1 >= (least - 1) / 3);
}

// Ranks that are late on one host have one cause, even if only some of them hold the job up.
static const char *late_host_of(const struct suspect *suspect)
{
    bool is_clear = suspect->cause == CAUSE_LATE_HOST && suspect->ratio >= WORTH_WATCHING;
    return is_clear ? ((struct rank *)suspect->culprits->pdata[0])->process->host : NULL;
}

static void keep_costly(struct inquiry *inquiry, unsigned first, double least)
{
    cost_suspects(inquiry, first);
    g_autoptr(GHashTable) late_hosts = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct suspect, suspect, inquiry->suspects)
        if (late_host_of(suspect) && is_costly(suspect, least))
            g_hash_table_add(late_hosts, (void *)late_host_of(suspect));
    for (unsigned i = first, watched = 0; i < inquiry->suspects->len;) {
        const struct suspect *suspect = inquiry->suspects->pdata[i];
        const char *host = late_host_of(suspect);
        if (is_costly(suspect, least) || (host && g_hash_table_contains(late_hosts, host))) {
            i++;
            continue;
        }
        if (suspect->culprits->len > 0 && suspect->ratio >= WORTH_WATCHING &&
            watched++ < MOST_WATCHED)
            ADD_LINE(inquiry->diagnosis->notes, "%s That costs the job %.0f%%: keep watching.",
                     suspect->summary, 100 * (suspect->slowdown - 1));
        if (suspect->place >= 0)
            inquiry->is_explained[suspect->place] = false;
        g_ptr_array_remove_index(inquiry->suspects, i);
    }
}

// Any busy host delays short steps by this much, on one rank or another.
static bool is_jitter(const struct suspect *suspect)
{
    const struct episode *episode = &suspect->episode;
    unsigned span = episode->end - episode->first;
    if (suspect->lost >= WORTH_TELLING)
        return false;
    if (suspect->culprits->len == 0)
        return suspect->lost < JITTER * episode->count;
    return 2 * episode->count < span && suspect->lost < JITTER * span;
}

static struct suspect *suspect_of(const struct inquiry *inquiry, enum cause cause)
{
    EACH (struct suspect, suspect, inquiry->suspects)
        if (suspect->cause == cause)
            return suspect;
    return NULL;
}

// Where the data is uneven, some rank has a run of heavy batches by chance. A slow GPU is steadier.
static void drop_unlucky_ranks(struct inquiry *inquiry)
{
    const struct suspect *data = suspect_of(inquiry, CAUSE_DATA_IMBALANCE);
    const struct episode *uneven = data ? &data->episode : NULL;
    for (unsigned i = inquiry->suspects->len; uneven && i-- > 0;) {
        const struct suspect *suspect = inquiry->suspects->pdata[i];
        const struct episode *episode = &suspect->episode;
        bool is_steady = episode->count >= STEADY_STEPS &&
                         episode->count >= STEADY_SHARE * (episode->end - episode->first);
        if (suspect->cause == CAUSE_SLOW_GPU && !is_steady && episode->first < uneven->end &&
            uneven->first < episode->end)
            g_ptr_array_remove_index(inquiry->suspects, i);
    }
}

// Uneven data holds hosts up, and pauses shift what overlaps, so each casts a shadow of the other.
static void drop_shadow(struct inquiry *inquiry)
{
    struct suspect *pause = suspect_of(inquiry, CAUSE_ROTATING_PAUSE);
    struct suspect *uneven = suspect_of(inquiry, CAUSE_DATA_IMBALANCE);
    if (pause && uneven && 2 * fmin(pause->lost, uneven->lost) < fmax(pause->lost, uneven->lost))
        g_ptr_array_remove(inquiry->suspects, pause->lost < uneven->lost ? pause : uneven);
}

static void find_suspects(struct inquiry *inquiry)
{
    suspect_ranks(inquiry);
    g_ptr_array_sort(inquiry->suspects, most_extra_first);
    if (!suspect_transport(inquiry))
        suspect_links(inquiry);
    keep_costly(inquiry, 0, LEAST_FROM_CULPRIT);
    double lost;
    inquiry->stragglers_slowdown = cost_total(inquiry, &lost);
    void (*const blameless[])(struct inquiry *) = {suspect_pauses, suspect_uneven_data,
                                                   suspect_stages};
    for (unsigned i = 0; !inquiry->takes_turns && i < G_N_ELEMENTS(blameless); i++) {
        unsigned first = inquiry->suspects->len;
        blameless[i](inquiry);
        keep_costly(inquiry, first, LEAST_FROM_IMBALANCE);
    }
    drop_shadow(inquiry);
    drop_unlucky_ranks(inquiry);
    suspect_everything(inquiry);
    for (unsigned i = inquiry->suspects->len; i-- > 0;)
        if (is_jitter(inquiry->suspects->pdata[i]))
            g_ptr_array_remove_index(inquiry->suspects, i);
}

static const char *words_gpu_time(double hours)
{
    return hours >= 2        ? words_format("%.0f GPU-hours", hours)
           : hours * 60 >= 2 ? words_format("%.0f GPU-minutes", hours * 60)
                             : words_format("%.1f GPU-seconds", hours * 3600);
}

static void add_cost(const struct inquiry *inquiry, struct finding *finding)
{
    const struct impact *impact = finding->impact;
    const char *unit = inquiry->model->is_window ? "window" : "step";
    const char *until =
        impact->until_step < 0 ? "" : words_format(" until %s %" PRId64, unit, impact->until_step);
    const char *since =
        impact->since_step ? words_format("%s %" PRId64, unit, impact->since_step) : "the start";
    ADD_LINE(finding->evidence, "slows the job %.2fx, from %s%s; cost so far: %s", impact->slowdown,
             since, until, words_gpu_time(impact->gpu_hours));
}

static void add_action(const struct suspect *suspect, struct finding *finding)
{
    const char *urgency[] = {"Keep watching. ", "Replace it at the next checkpoint. ",
                             "Replace it now. "};
    const char *first =
        suspect->episode.lasts ? urgency[finding->impact->tier] : "It has recovered. ";
    g_free(finding->action);
    finding->action =
        g_strconcat(suspect->culprits->len > 0 || !suspect->episode.lasts ? first : "",
                    suspect->action ?: cause_rows[suspect->cause].action, NULL);
}

static void report(const struct inquiry *inquiry, const struct suspect *suspect, double lost,
                   double sum)
{
    const struct episode *episode = &suspect->episode;
    bool is_unsure = inquiry->team->on_host || suspect->cause == CAUSE_UNIFORM_SLOWDOWN;
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, suspect->cause, is_unsure ? POSSIBLE : LIKELY,
                      inquiry_time(inquiry, episode->first), "%s", suspect->summary);
    g_ptr_array_extend(finding->culprits, suspect->culprits, NULL, NULL);
    EACH (char, line, suspect->evidence)
        ADD_LINE(finding->evidence, "%s", line);
    double share = sum > 0 ? suspect->lost / sum : 0;
    finding->impact = g_new(struct impact, 1);
    *finding->impact = (struct impact){
        .since_step = episode->first ? STEP(inquiry, episode->first)->number : 0,
        .until_step = episode->lasts ? -1 : STEP(inquiry, episode->end - 1)->number + 1,
        .since = finding->time,
        .slowdown = suspect->slowdown,
        .share = share,
        .gpu_hours = share * lost * inquiry->team->ranks->len / 3600};
    advise(inquiry, suspect, finding->impact);
    add_cost(inquiry, finding);
    add_action(suspect, finding);
}

static void examine_team(struct inquiry *inquiry)
{
    struct diagnosis *diagnosis = inquiry->diagnosis;
    find_suspects(inquiry);
    double lost, sum = 0;
    diagnosis->slowdown = fmax(diagnosis->slowdown, cost_total(inquiry, &lost));
    diagnosis->run_slowdown = fmax(diagnosis->run_slowdown, cost_of_run(inquiry, lost));
    diagnosis->gpu_hours += lost * inquiry->team->ranks->len / 3600;
    g_ptr_array_sort(inquiry->suspects, costliest_first);
    EACH (struct suspect, suspect, inquiry->suspects)
        sum += suspect->lost;
    EACH (struct suspect, suspect, inquiry->suspects)
        report(inquiry, suspect, lost, sum);
    if (!diagnosis->pacing)
        diagnosis->pacing = pacing_describe(inquiry);
}

static int largest_first(const void *left, const void *right)
{
    const struct team *const *a = left, *const *b = right;
    return COMPARE((*b)->ranks->len * (*b)->step_count, (*a)->ranks->len * (*a)->step_count);
}

void diagnose_stragglers(struct diagnosis *diagnosis)
{
    g_autoptr(GPtrArray) teams = g_ptr_array_new();
    g_ptr_array_extend(teams, pace_teams(diagnosis->job->pace), NULL, NULL);
    g_ptr_array_sort(teams, largest_first);
    EACH (struct team, team, teams) {
        struct inquiry *inquiry = inquiry_open(diagnosis, team);
        if (!inquiry)
            continue;
        examine_team(inquiry);
        inquiry_close(inquiry);
    }
    if (!diagnosis->pacing && diagnosis->findings->len == 0 && diagnosis->job->ranks->len > 1)
        ADD_LINE(diagnosis->notes,
                 "Stragglers were not judged: that takes %d whole steps, timed on several ranks.",
                 FEWEST_STEPS);
}
