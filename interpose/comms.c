#include "interpose/comms.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/journal.h"

enum {
    MAX_COMMS = 4096,
    INDEX_SIZE = 4 * MAX_COMMS,
};

static struct {
    pthread_mutex_t lock; // for changes: finding takes none
    int64_t last_id;
    unsigned next_slot;
    struct comm *slots;
    // Open addressing.
    _Atomic(struct comm *) *_Atomic index;
} comms;

static struct comm removed; // keeps a probe sequence unbroken

static size_t home_of(ncclComm_t handle)
{
    return hash_mix(0, (uintptr_t)handle) % INDEX_SIZE;
}

struct comm *comms_allocate(void)
{
    pthread_mutex_lock(&comms.lock);
    if (!comms.slots)
        comms.slots = calloc(MAX_COMMS, sizeof *comms.slots);
    if (!comms.index)
        comms.index = calloc(INDEX_SIZE, sizeof *comms.index);
    struct comm *comm = NULL;
    // In rotation, so that a freed slot rests as long as it can.
    for (unsigned tried = 0; comms.slots && comms.index && !comm && tried < MAX_COMMS; tried++) {
        struct comm *slot = &comms.slots[comms.next_slot++ % MAX_COMMS];
        comm = slot->id ? NULL : slot;
    }
    if (comm) {
        free(comm->counters);
        memset(comm, 0, sizeof *comm);
        comm->id = ++comms.last_id;
    }
    pthread_mutex_unlock(&comms.lock);
    if (!comm)
        journal_count_loss(LOSS_DEFINITIONS, 1);
    return comm;
}

void comms_bind(struct comm *comm, ncclComm_t handle)
{
    // NCCL frees a communicator whose creation fails, and may then reuse its address.
    comms_unbind(comms_find(handle));
    pthread_mutex_lock(&comms.lock);
    size_t at = home_of(handle);
    while (comms.index[at] && comms.index[at] != &removed)
        at = (at + 1) % INDEX_SIZE;
    comm->handle = handle;
    comms.index[at] = comm;
    pthread_mutex_unlock(&comms.lock);
}

static _Atomic(struct comm *) *entry_of(ncclComm_t handle)
{
    _Atomic(struct comm *) *index = comms.index;
    size_t at = home_of(handle);
    for (size_t probes = 0; index && probes < INDEX_SIZE; probes++, at = (at + 1) % INDEX_SIZE) {
        struct comm *comm = index[at];
        if (!comm)
            break;
        if (comm->handle == handle)
            return &index[at];
    }
    return NULL;
}

struct comm *comms_find(ncclComm_t handle)
{
    _Atomic(struct comm *) *entry = entry_of(handle);
    struct comm *comm = entry ? *entry : NULL;
    return comm && comm->handle == handle ? comm : NULL;
}

void comms_unbind(struct comm *comm)
{
    if (!comm)
        return;
    pthread_mutex_lock(&comms.lock);
    _Atomic(struct comm *) *entry = comm->handle ? entry_of(comm->handle) : NULL;
    if (entry)
        *entry = &removed;
    comm->handle = NULL;
    pthread_mutex_unlock(&comms.lock);
}

void comms_release(struct comm *comm)
{
    if (!comm)
        return;
    comms_unbind(comm);
    // A descendant's identity is worked out from its ancestors' records.
    if (!comm->has_descendants)
        JOURNAL_EVENT(retire, .scope = SCOPE_COMM, .id = comm->id);
    comm->id = 0;
}

void comms_forget_after_fork(void)
{
    memset(&comms, 0, sizeof comms);
}
