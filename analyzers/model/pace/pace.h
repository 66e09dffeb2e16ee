// How the job's time is spent, step by step. Operations are logged until a log is full, and then
// cut into steps. Old steps are thinned, so memory does not grow with the run.
#pragma once

#include "analyzers/model/statistics.h"

// A channel, and what it carries.
struct route {
    const struct channel *channel;
    int hosts;
    uint32_t operations; // a bit for each kind that it has carried in bulk
    unsigned recent;     // scratch, while the logs are being cut
    int64_t stamp;
    unsigned slot;
};

// One rank's part in one operation.
struct node {
    float delay;    // from the event that it follows to its start
    float host;     // the part of the delay before its host made the call
    float duration; // as measured: waiting and transfer
    uint32_t meeting;
    uint16_t kind; // alike for like operations on like communicators
    uint8_t operation;
    uint8_t back;         // it follows an event of this much earlier a node; if 0, the end of all
    bool after_start : 1; // that event is the other node's start, not its end
    bool joined : 1;      // it shares the previous node's kernel
    bool gives : 1;       // the others cannot finish before it starts
    bool takes : 1;       // it cannot finish before those have started
    bool is_bulk : 1;
};

// One operation, on all its ranks.
struct meeting {
    const struct route *route;
    float transfer; // the time that it took once its ranks were there
    uint32_t givers;
};

// A step's dependency graph. Ranks are in the order of their team.
struct graph {
    struct node *nodes;
    unsigned *first;   // of each rank's nodes, and then their number
    uint32_t *serials; // of each rank's first node, among all that it issued
    struct meeting *meetings;
    unsigned meeting_count;
};

// A rank's time in a step outside communication. NAN if records are missing.
struct effort {
    float own;
    float host; // the part of it in which the next call had not been made
};

// A route's bulk transfers in a step.
struct load {
    const struct route *route;
    float seconds, bytes;
};

struct step {
    int64_t number; // from 0
    int64_t began;  // on the clock of the team's first rank
    double seconds; // 0 for the first, whose start is unknown
    double weight;  // how many steps it stands for, after thinning
    double bytes;
    uint64_t shape; // alike for steps with the same bulk operations
    bool is_window; // a stretch of time, in a job with no period
    struct effort *efforts;
    GArray *loads;
    struct graph *graph; // or NULL
};

// Ranks that keep in step with each other, and their steps.
struct team {
    GPtrArray *ranks; // by number
    GPtrArray *steps;
    int64_t step_count;
    int64_t last_end;
    bool on_host;                // some rank has no GPU times
    double weight, graph_weight; // that old steps, and old graphs, are being thinned to
};

struct pace *pace_new(void);
void pace_free(struct pace *pace);
// Every operation of a rank comes here, in order, and then with its match.
void pace_observe_op(struct pace *pace, struct op *op);
void pace_observe_match(struct pace *pace, const struct channel *channel,
                        const struct match *match);
void pace_conclude(struct pace *pace);
// Of struct team.
GPtrArray *pace_teams(const struct pace *pace);

static inline bool route_is_messages(const struct route *route)
{
    return route->channel->source >= 0;
}

static inline struct rank *route_rank(const struct route *route, int index)
{
    return route->channel->parties[index].member->rank;
}

static inline bool is_message(enum operation operation)
{
    return operation == OPERATION_SEND || operation == OPERATION_RECEIVE;
}

// Where the rank is in the team, or -1.
int team_index(const struct team *team, const struct rank *rank);
