// What the two halves of building the wait-for graph share: within ranks, and between them.
#pragma once

#include "analyzers/diagnose/wait_graph.h"

// A rank's nodes.
struct rank_nodes {
    struct node *host, *fault, *unknown; // made when first needed
    GPtrArray *tails;                    // the last kernel on each of its streams
    GPtrArray *calls;                    // NCCL calls, and blocking CUDA calls
};

struct waits {
    const struct inquiry *inquiry;
    GPtrArray *graph;
    GHashTable *by_rank;  // by rank
    GHashTable *carriers; // a pending operation, or a member being created, to its node
    GHashTable *meetings; // by a hash of what they are for
    struct node *untraced;
    unsigned seat_searches;
    bool sees_starts; // false where the trace cannot tell a queued kernel from a running one
};

struct rank_nodes *nodes_of(const struct waits *waits, const struct rank *rank);
// The node for the rank's finding, or NULL if it has none.
struct node *waits_fault(struct waits *waits, struct rank *rank);
struct node *waits_unknown(struct waits *waits, struct rank *rank);
// Links to what keeps the member's rank from making a call on it.
void waits_link_to_host(struct waits *waits, struct node *from, struct member *member,
                        enum strength strength);

// Links a kernel or call to the meeting of one of its operations.
void meetings_attend(struct waits *waits, struct node *node, const struct op *op,
                     enum strength strength);
// Links a call that has no operations to its meeting, if it is of a kind that has one.
void meetings_attend_call(struct waits *waits, struct node *call);
// Once all have attended: links a meeting to whatever keeps it from completing.
void meetings_link(struct waits *waits, struct node *meeting);
