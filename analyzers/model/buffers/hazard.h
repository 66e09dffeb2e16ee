// Something that a process did with a buffer that can corrupt data, crash or hang.
#pragma once

#include "analyzers/model/buffers/address_space.h"

enum hazard_kind {
    HAZARD_STALE,
    HAZARD_REMAPPED,
    HAZARD_SPLIT,
    HAZARD_MIXED,
    HAZARD_PARTIAL,
    HAZARD_FREED_UNDER_GRAPH,
    HAZARD_FREED_REGISTERED,
    HAZARD_DOUBLE_DEREGISTRATION,
    HAZARD_LEAK,
    HAZARD_OVERRUN,
    HAZARD_OVERLAP,
    HAZARD_THREAD_STREAM,
    HAZARD_KIND_COUNT,
};

// A call that is no operation: a registration, a deregistration or a free.
struct deed {
    int64_t time; // 0 if there was none
    int64_t caller, site;
    bool inferred;
};

// One buffer of one operation. It is counted with g_rc_box.
struct use {
    struct op op; // for a captured one, as its first replay ran it
    struct range range;
    bool is_output;
    int peer; // the one rank that it goes to or comes from, or -1
    struct range whole;
    uint64_t identity;
    unsigned segments;
    bool is_plain, is_shareable, is_complete;
    bool is_explicit; // the job registered it
    // What NCCL did about it.
    bool looked_up, shared, is_subject;
    bool registered;
    bool supposed; // `registered` says what would have been, with graph registration on
    uint8_t flags; // of enum registration
    struct deed freed;
};

struct hazard {
    enum hazard_kind kind;
    bool prevented;      // by graph registration being off
    bool harmless;       // as far as the trace shows
    bool repeats_a_case; // it tells more of one that has been counted
    int64_t time, count;
    struct member *member;
    struct range range, other_range;
    struct use *use, *other; // either may be NULL
    struct deed registration, release, last;
};

// What the parts of the buffer model share.
struct buffer_state {
    struct process *process;
    struct address_space space;
    GPtrArray *hazards;
    bool has_captures;
    bool records_lost; // so that nothing can be said of what came after
};

struct use *use_new(const struct buffer_state *state, const struct op *op, bool is_output,
                    struct range range, int peer);
// The whole of an operation's input or output. It is empty if the rank has none.
struct range op_buffer(const struct op *op, bool is_output);
// Repeats are only counted. Takes references of its own to the uses.
void hazard_add(struct buffer_state *state, const struct hazard *hazard);
void hazard_free(struct hazard *hazard);
