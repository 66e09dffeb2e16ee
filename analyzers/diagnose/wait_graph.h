// The wait-for graph: what each unfinished thing cannot go on without.
#pragma once

#include "analyzers/diagnose/failures.h"
#include "analyzers/model/host.h"

enum node_kind {
    NODE_KERNEL,    // a batch of operations on a GPU, queued or running
    NODE_CALL,      // an NCCL call that has not returned, or a creation that is not ready
    NODE_BLOCKED,   // a blocking CUDA call
    NODE_HOST,      // a rank's way to its next call
    NODE_MEETING,   // an operation or creation that needs several ranks
    NODE_DEPARTURE, // a rank that has left
    NODE_FAULT,     // something that a finding explains
    NODE_UNKNOWN,   // a rank of which the trace cannot say
};

// How sure a link is. The trace shows neither events between streams nor what a host polls for.
enum strength {
    LINK_ALONGSIDE, // both have arrived, and one can be held up by the other's other work
    LINK_GUESSED,
    LINK_SEEN,
    LINK_SURE,
};

struct link {
    struct node *to;
    enum strength strength;
};

struct node {
    enum node_kind kind;
    struct rank *rank;     // NULL for a meeting, or a rank with no trace
    int64_t since, until;  // on the job's clock
    bool is_lasting;       // for too long to be about to end by itself
    bool waits_for_peers;  // and not only for its turn
    const struct op *op;   // a kernel's or call's first, or a meeting's; else NULL
    struct member *member; // that a call is on, or creates
    const struct thread *thread;
    const struct blocked_call *blocked;
    struct finding *finding; // that explains it
    GArray *links;
    GPtrArray *waiters; // the nodes that link to it

    // For a meeting.
    struct node *longest; // of its waiters
    int size;             // how many ranks it needs

    // Filled in by the searches.
    struct node *awaited; // the meeting nearest to it, on the way from a lasting wait
    struct node *source;  // the earliest lasting wait that leads to it
    GPtrArray *component;
    int index, low;
};

#define EACH_LINK(link, node)                                                                      \
    for (struct link *link = (struct link *)(node)->links->data;                                   \
         (node)->links->len && link < (struct link *)(node)->links->data + (node)->links->len;     \
         link++)

// An array that owns its nodes.
GPtrArray *graph_new(void);
struct node *graph_add(GPtrArray *graph, enum node_kind kind, struct rank *rank);
void graph_link(struct node *from, struct node *to, enum strength strength);
// Marks all that the node leads to through lasting waits, and is not marked yet.
void graph_spread(struct node *source);
// The strongly connected components, each an array of nodes, over the links that `follows` accepts.
GPtrArray *graph_components(GPtrArray *graph,
                            bool (*follows)(const struct node *, const struct link *));
// Adds the ranks of the nodes that lead to any of `roots`.
void graph_find_victims(GPtrArray *roots, GPtrArray *victims);

// NCCL does not finish with a communicator while a graph holds its kernels.
bool call_waits_for_graph(const struct node *call);
// True for a creation or a split.
bool meeting_creates(const struct node *meeting);
// The graph of the job's last state.
GPtrArray *waits_build(const struct inquiry *inquiry);

// "all-reduce 11 on communicator 1", "ncclCommSplit", "cuMemFreeHost".
const char *words_node(const struct node *node);
const char *words_node_site(const struct node *node);
// The ranks that are waiting in a meeting.
GPtrArray *meeting_ranks(const struct node *meeting);
void describe_meeting(struct finding *finding, const struct node *meeting);

// Takes a component with a circle of waits in it.
struct finding *report_deadlock(struct inquiry *inquiry, GPtrArray *component);
