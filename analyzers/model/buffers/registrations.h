// The buffers and windows that a process has registered itself.
#pragma once

#include "analyzers/model/buffers/hazard.h"

struct registration {
    struct member *member;
    struct range range;
    int64_t handle; // 0 for a window that NCCL handed over later, as in a group
    struct deed made, withdrawn, freed;
    struct range freed_range;
};

struct registrations {
    struct buffer_state *state;
    GHashTable *live;    // each member's array of struct registration
    GHashTable *retired; // by handle, until NCCL gives that out again
    bool saw_all;        // false where the start of the trace is gone
};

void registrations_init(struct registrations *registrations, struct buffer_state *state);
void registrations_clear(struct registrations *registrations);
void registrations_add(struct registrations *registrations, struct member *member,
                       const struct record_call *call, int64_t handle);
void registrations_withdraw(struct registrations *registrations, struct member *member,
                            const struct record_call *call);
void registrations_note_free(struct registrations *registrations, struct range range,
                             const struct deed *deed);
// The registration that an operation's buffer lies in, or NULL.
const struct registration *registrations_use(struct registrations *registrations,
                                             const struct op *op, bool is_output);
// A communicator is destroyed. `tidily` is false for an abort, after which nobody cleans up.
void registrations_end(struct registrations *registrations, struct member *member, bool tidily);
// At the end of the trace.
void registrations_conclude(struct registrations *registrations);
