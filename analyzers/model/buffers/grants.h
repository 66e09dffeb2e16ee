// A model of NCCL's cache of registrations. NCCL finds an entry by address alone, and keeps it for
// some calls after its graph is gone. The trace shows when it looks a buffer up, and when it opens
// memory to a peer: a look-up with no such grant after it was answered from the cache.
#pragma once

#include "analyzers/model/buffers/hazard.h"

// Bits of an operation's `registration`.
enum registration_flag {
    INPUT_OPEN = 1, // to its peer on the same host
    OUTPUT_OPEN = 2,
    INPUT_REFUSED = 4, // NCCL tried, and the memory cannot be registered
    OUTPUT_REFUSED = 8,
    REGISTRATION_SUPPOSED = 16,
    REGISTERED_BY_JOB = 32,
    NOT_REGISTERED_BY_JOB = 64,
};

struct grants {
    struct buffer_state *state;
    GPtrArray *list;
    int version;
    bool graph_registration_is_off;
};

void grants_init(struct grants *grants, struct buffer_state *state);
void grants_clear(struct grants *grants);
// NCCL has opened a mapping for the sake of this use.
void grants_add(struct grants *grants, struct use *use, struct range mapping, enum share_kind how);
void grants_note_free(struct grants *grants, struct range range, const struct deed *deed);
void grants_end(struct grants *grants, const struct member *member);
// Once NCCL has done with the use's batch: was it registered, and rightly?
void grants_judge(struct grants *grants, struct use *use);
