// Simulates one job from a seed. Times are true seconds, until trace.c puts them on hosts' clocks.
#pragma once

#include <glib.h>
#include <math.h>

#include "tracer/format/vocabulary.h"

enum {
    MAX_RANKS = 1024,
    MAX_STEPS = 320,
    MAX_FAULTS = 4,
    MAX_LAYERS = 4,
    MEETINGS = 4, // more than can be open on one channel
};

// Bytes a second.
#define RATE_IN_HOST 150e9
#define RATE_BETWEEN_HOSTS 20e9
#define ELEMENT_SIZE 2

// A stream of random numbers. Each use has its own, so that a fault does not change the noise.
struct dice {
    uint64_t state;
};

struct dice dice_for(uint64_t seed, uint64_t first, uint64_t second);
double dice_between(struct dice *dice, double low, double high);
double dice_scale(struct dice *dice, double low, double high); // uniform in the logarithm
double dice_normal(struct dice *dice);
int dice_int(struct dice *dice, int low, int high); // inclusive
bool dice_chance(struct dice *dice, double chance);
// A factor around 1 with this standard deviation, and the shape of the measured noise.
double dice_noise(struct dice *dice, double deviation);
void noise_load(const char *path);

#define PICK(dice, ...)                                                                            \
    ((const int[]){__VA_ARGS__})[dice_int(dice, 0, sizeof((int[]){__VA_ARGS__}) / sizeof(int) - 1)]

// A rank's communicators. Each has a stream.
enum role {
    WORLD,
    TENSOR,
    DATA,
    PIPELINE,
    ROLES
};

// A rank numbers its operations by port. The first three are the roles with collectives.
enum port {
    TO_NEXT = PIPELINE,
    FROM_NEXT,
    TO_PREVIOUS,
    FROM_PREVIOUS,
    PORTS
};

enum gradients {
    AFTER_BACKWARD,
    OVERLAPPED,
    SHARDED,
};

struct plan {
    uint64_t seed;
    int ranks, tensor, data, stages, per_host;
    int stride[ROLES]; // between the global ranks of neighbours
    int steps, layers, micro_batches;
    enum gradients gradients;
    bool serves, one_f_one_b, clips_gradients, one_stream, rank_0_saves, uses_cupti;
    bool gathers_early; // as in PyTorch's FSDP: only the host holds a layer's all-gather back
    int sync_every;     // or 0 to wait for the step before
    int warm_up, log_every, evaluate_every, save_every, hiccup_step, hiccup_rank;
    double compute, load; // seconds of a step: its GPU work, and fetching its input
    double launch;        // the share of its GPU time that a host takes to enqueue some work
    double noise, last_stage, save;
    double bytes[ROLES];
};

// A communicator's collectives, or one direction between two stages.
struct channel {
    enum role role;
    int first, stride, size;
    bool crosses_hosts;
    struct meeting {
        int64_t number;
        int arrived;
        double latest, end;
    } meetings[MEETINGS];
};

enum effect {
    SLOW_KERNELS,
    LATE_INPUT,
    SLOW_THREAD,
    SLOW_LINK,
    SLOW_ADAPTER,
    ROTATING_PAUSE,
    UNEVEN_DATA,
    HEAVY_STAGE,
    ALL_KERNELS,
    ALL_TRANSFERS,
};

struct fault {
    enum effect effect;
    int first, stride, count; // the ranks at fault
    int stage;
    double strength;
};

// When the faults act.
struct timing {
    int onset, on, off; // `off` is 0 unless they come and go
    bool grows;
};

struct transfer {
    enum port port;
    enum operation operation;
    int64_t count, number;
};

struct kernel {
    struct transfer transfers[2];
    int transfer_count;
    int bucket;                // of gradients, each of which has its own buffer; or 0
    double issued, start, end; // `end` is 0 until it is known
};

struct action {
    enum {
        HOST,
        COMPUTE,
        LAUNCH,
        AWAIT, // the compute stream waits for a kernel
        SYNC,
        SYNC_PREVIOUS_STEP,
        SYNC_PREVIOUS_COMPUTE,
    } what;
    int kernel;
    double seconds;
};

struct host_wait {
    double since, until;
};

struct rank {
    int id, place[ROLES];
    struct channel *channels[PORTS];
    int64_t numbers[PORTS];
    GArray *actions; // this step's
    GArray *kernels, *waits;
    unsigned next_action;
    int last_kernel[ROLES];
    double host, gpu, previous_step_end;
    double compute_ends[2]; // the last, and the one before
};

struct job {
    struct plan plan;
    struct timing timing;
    struct fault faults[MAX_FAULTS];
    int fault_count;
    struct rank ranks[MAX_RANKS];
    GPtrArray *channels;
    double shares[MAX_RANKS]; // of this step's data, by replica
    // A step begins at [step], and ends before any evaluation or checkpoint.
    double began[MAX_STEPS + 1], ended[MAX_STEPS];
};

// What the faults do to one rank in one step.
struct burden {
    double kernels, thread, pause;
};

struct kind {
    const char *name;
    int weight;
    bool (*place)(struct job *job, struct dice *dice); // false if no trace of it could tell
    enum {
        ANY_TIME,
        ALWAYS,
        LATER,
        GROWING,
    } when;
    bool in_serving;
};

static inline int host_of(const struct plan *plan, int rank)
{
    return rank / plan->per_host;
}

static inline enum role role_of(enum port port)
{
    return MIN((int)port, PIPELINE);
}

static inline int role_size(const struct plan *plan, enum role role)
{
    return (const int[]){plan->ranks, plan->tensor, plan->data, plan->stages}[role];
}

static inline bool is_due(int step, int period)
{
    return period && (step + 1) % period == 0;
}

void plan_draw(struct job *job, struct dice *dice, int most_ranks, bool may_serve);

const struct kind *kind_draw(struct dice *dice);
const struct kind *kind_named(const char *name);
bool kind_place(const struct kind *kind, struct job *job, struct dice *dice);

const char *fault_cause(const struct fault *fault);
bool fault_has_rank(const struct fault *fault, int rank);
bool fault_slows_channel(const struct fault *fault, const struct channel *channel);
double fault_level(const struct job *job, int step); // 0 while they do not act
void faults_share_data(struct job *job, int step);
struct burden faults_on_rank(const struct job *job, const struct rank *rank, int step);
double faults_on_channel(const struct job *job, const struct channel *channel, int step);

enum phase {
    START,
    STEP,
    BETWEEN_STEPS,
};

void program_write(const struct job *job, struct rank *rank, int step, enum phase phase);
void engine_run(struct job *job);
void trace_write(const struct job *job, const char *folder);
