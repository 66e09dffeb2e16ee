// Operations that have not yet been cut into steps. Private to this folder.
#pragma once

#include "analyzers/model/pace/pace.h"

enum {
    FARTHEST_BACK = 16,
    // Operations over all ranks, in the logs and again in the steps' graphs.
    NODE_BUDGET = 1 << 22,
    // Larger than a loss, a norm or a barrier.
    SMALLEST_BULK = 129,
};

struct attendee {
    struct lane *lane;
    uint32_t serial;
};

// A match, shared by its ranks' entries.
struct gathering {
    struct route *route;
    float shortest, bytes;
    int64_t stamp; // of the last step that it was taken into
    unsigned slot; // among that step's meetings
    unsigned references, size;
    struct attendee attendees[];
};

struct log_entry {
    struct node node;
    bool is_spoiled; // operations before it are missing, or it did not go through
    int64_t start, end;
    struct gathering *gathering; // NULL until it is matched
};

// One rank's log.
struct lane {
    struct rank *rank;
    GArray *entries;
    uint32_t first_serial;
    int64_t frontier, frontier_queue; // of the operation that ended last
    int64_t last_returned, last_waited, last_order;
    bool on_host, lost_some;
    // Scratch, while the logs are being cut.
    unsigned index, place; // among all lanes, and in its team
    const struct team *team;
    unsigned taken, wanted, seen;
};

struct pace {
    GHashTable *lanes;  // by rank
    GHashTable *routes; // by channel
    GPtrArray *teams;
    unsigned capacity; // of a log
    bool has_bulk;
    int64_t stamp;
};

#define ENTRY(lane, index) AT((lane)->entries, struct log_entry, index)

static inline bool entry_is_bulk(const struct pace *pace, const struct log_entry *entry)
{
    return entry->node.is_bulk || !pace->has_bulk;
}

// In seconds. Times from a damaged trace wrap around.
static inline float elapsed(int64_t from, int64_t to)
{
    return (float)(int64_t)((uint64_t)to - (uint64_t)from) / SECOND;
}

void lane_drop(struct lane *lane, unsigned count);
// Moves whole steps from the logs to their teams.
void cutting_run(struct pace *pace, bool at_end);
// How many of the lane's entries lie before the end of each step; empty if there is no period.
GArray *period_find_cuts(const struct pace *pace, const struct lane *lane);
// Keeps every nth cut, where the stretches between them are parts of a longer cycle. `are_alike`
// says that the calls had no pattern of their own.
void rhythm_join_cuts(const struct lane *lane, GArray *cuts, bool are_alike);
// The entries of a team's lanes from `taken` to `wanted`.
struct step *step_build(struct pace *pace, GPtrArray *lanes);
void step_free(struct step *step);
void graph_free(struct graph *graph);
// Takes waiting for a third rank out of the transfers of grouped sends and receives.
void exchanges_refine(GPtrArray *lanes, struct graph *graph);
struct team *team_for(struct pace *pace, GPtrArray *lanes);
void team_add_step(struct team *team, struct step *step, unsigned graph_capacity);
void team_free(struct team *team);
