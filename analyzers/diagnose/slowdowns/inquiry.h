// What the questions about one team's speed share: its steps, and what is suspected of slowing
// them.
#pragma once

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/model/pace/changes.h"
#include "analyzers/model/pace/layout.h"
#include "analyzers/model/pace/replay.h"

#define VERIFIED_CHANGE 0.1

enum {
    FEWEST_STEPS = 8
};

struct inquiry {
    struct diagnosis *diagnosis;
    const struct team *team;
    struct layout *layout;
    GPtrArray *steps;         // those of the usual shape, which alone are compared
    const struct step *model; // one of them that has a graph
    double typical;           // seconds
    GArray *levels;
    GPtrArray *suspects;
    bool *is_explained; // by place: its lateness has been accounted for
    float *turns;       // by place: the seconds by which taking turns on a GPU can delay it
    float *usual_host;  // by place: its median seconds on the host in a step
    bool shares_gpu, takes_turns;
    double stragglers_slowdown; // from the suspects that are ranks or routes
};

// When something was so, as indexes into the inquiry's steps.
struct episode {
    bool *active;
    unsigned first, end, count;
    bool lasts; // to the end of the trace
};

struct suspect;
// Takes the suspect's effect out of the inquiry's step with that index.
typedef void remover(const struct inquiry *inquiry, const struct suspect *suspect, unsigned index,
                     struct variant *variant);

struct suspect {
    enum cause cause;
    struct episode episode;
    remover *remove;     // NULL if its slowdown is measured, and not replayed
    GPtrArray *culprits; // of struct rank
    int place;           // of a straggler, or -1
    float *excess;       // a straggler's seconds, by step
    GArray *routes;      // of struct slow_route
    double extra;        // seconds in a step in which it is active
    double ratio;        // against what it is compared with
    double slowdown;     // of the job, from its first step to its last
    double peak;         // the same, in the steps in which it is active
    double lost;         // seconds of the job's time
    GPtrArray *evidence;
    char *summary;
    const char *action; // or NULL for the cause's
};

struct slow_route {
    const struct route *route;
    float *ratios; // by step; 1 where it was not slow
};

#define STEP(inquiry, index) ((const struct step *)(inquiry)->steps->pdata[index])
#define TEAM_RANK(inquiry, place) ((struct rank *)(inquiry)->team->ranks->pdata[place])

// NULL if the team has too few steps.
struct inquiry *inquiry_open(struct diagnosis *diagnosis, const struct team *team);
void inquiry_close(struct inquiry *inquiry);
// Takes the episode over.
struct suspect *suspect_add(struct inquiry *inquiry, enum cause cause, struct episode episode,
                            remover *remove);
// Some of the steps with graphs, spread evenly over those that are wanted, or over all if NULL.
GPtrArray *inquiry_sample(const struct inquiry *inquiry, const bool *wanted);
unsigned inquiry_index(const struct inquiry *inquiry, const struct step *step);
// When the step began, on the job's clock.
int64_t inquiry_time(const struct inquiry *inquiry, unsigned index);
// The fastest earlier level, if it did the same work and was verifiably faster than that one.
const struct level *inquiry_better_past(const struct inquiry *inquiry, unsigned level);
const char *words_seconds(double seconds);

// Finds the stretches in which `hits` are far more frequent than `chance`, for one of `tries`
// series. Returns the logarithm of the likelihood ratio, or 0 with no episode.
double episode_find(const bool *hits, unsigned count, double chance, double tries,
                    struct episode *episode);
// Some step must be active.
struct episode episode_from(const bool *active, unsigned count);
struct episode episode_between(unsigned first, unsigned end, unsigned count);
// Makes rests of up to that many steps active.
void episode_fill(struct episode *episode, unsigned longest);
bool episode_is_bursty(const struct episode *episode);
// True of isolated hits that are rare or regularly spaced, as checkpoints are.
bool episode_is_occasional(const struct inquiry *inquiry, const struct episode *episode);

// Each adds suspects.
void suspect_ranks(struct inquiry *inquiry);
void suspect_links(struct inquiry *inquiry);
// True if it added one.
bool suspect_transport(struct inquiry *inquiry);
void suspect_pauses(struct inquiry *inquiry);
void suspect_uneven_data(struct inquiry *inquiry);
void suspect_stages(struct inquiry *inquiry);
void suspect_everything(struct inquiry *inquiry);
remover remove_straggler, remove_slow_routes, remove_unevenness, remove_heavy_stages;
// How much longer it computes where its twins hide least beside waiting kernels. NAN if unknown.
double straggler_least_factor(const struct inquiry *inquiry, const struct suspect *suspect);
// Gives the suspect its culprits, summary and evidence.
void locate_slow_routes(const struct inquiry *inquiry, struct suspect *suspect,
                        GPtrArray *sound_routes);
// Alike for loads that should take the same time for each byte.
uint64_t load_kind(const struct load *load, bool at_any_volume);
// Whether the delay before that node is part of a forward or backward pass.
bool is_in_passes(const struct layout *layout, const struct graph *graph, unsigned place,
                  const struct node *node);
// A typical rank's seconds in the passes of a step.
double stage_compute(const struct layout *layout, const struct peers *stage, GPtrArray *steps);

// Sets the slowdown and the time lost, for the suspects from that index on.
void cost_suspects(struct inquiry *inquiry, unsigned first);
// The slowdown from all suspects together, and the seconds lost to them.
double cost_total(const struct inquiry *inquiry, double *lost);
// The slowdown of the whole run, if it lost that many seconds.
double cost_of_run(const struct inquiry *inquiry, double lost);
// The time of the episode's active steps, over that time without `removed`.
double cost_gain(const struct inquiry *inquiry, const struct episode *episode, GPtrArray *removed);
double episode_step_time(const struct inquiry *inquiry, const struct episode *episode);

// The gain, or 0 if there is nothing to split. Sets `split` if the number of micro-batches is
// known.
double rebalance(const struct inquiry *inquiry, const struct suspect *suspect, double slowdown,
                 GArray **split);
// Sets the tier and the advice.
void advise(const struct inquiry *inquiry, const struct suspect *suspect, struct impact *impact);
struct pacing *pacing_describe(const struct inquiry *inquiry);
