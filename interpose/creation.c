#include "interpose/creation.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "interpose/copies.h"
#include "tracer/format/hash.h"
#include "tracer/gpu/gpu.h"
#include "tracer/journal.h"
#include "tracer/rdma.h"

enum {
    REMEMBERED_KEYS = 256
};

static struct {
    pthread_mutex_t lock;
    pthread_mutex_t completing;
    bool any_completed;
    struct comm *_Atomic unborn;
    uint64_t uses;
    struct use {
        uint64_t key, last_used;
        int64_t count;
    } used[REMEMBERED_KEYS];
} creation;

// NCCL_COMM_ID makes every unique id the same, and a parent can shrink the same way twice.
static int64_t count_use(uint64_t key)
{
    pthread_mutex_lock(&creation.lock);
    struct use *use = creation.used;
    for (struct use *other = use; other < creation.used + REMEMBERED_KEYS && use->key != key;
         other++)
        if (other->key == key || other->last_used < use->last_used)
            use = other;
    int64_t earlier = use->key == key ? use->count : 0;
    *use = (struct use){key, ++creation.uses, earlier + 1};
    pthread_mutex_unlock(&creation.lock);
    return earlier;
}

static int64_t hash_id(const ncclUniqueId *id)
{
    return id ? (int64_t)hash_bytes(id, sizeof *id) : 0;
}

static struct record_comm lineage_of(const struct comm_request *request, struct comm *parent)
{
    struct record_comm lineage = {.origin = request->origin,
                                  .parent = parent ? parent->id : 0,
                                  .rank = request->rank,
                                  .size = request->size,
                                  .device = driver_current_device()};
    if (request->origin == ORIGIN_UNIQUE_ID || request->origin == ORIGIN_JOIN) {
        lineage.key = hash_id(request->id);
        lineage.occurrence = count_use(hash_mix(lineage.key, request->rank));
    } else if (request->origin == ORIGIN_LOCAL) {
        lineage.occurrence = count_use(ORIGIN_LOCAL);
    } else if (request->origin == ORIGIN_SHRINK) {
        uint64_t sum = 0; // the same in any order
        for (int i = 0; request->list && i < request->list_size; i++)
            sum += hash_mix(1, request->list[i]);
        lineage.key = (int64_t)sum;
        lineage.occurrence = count_use(hash_mix(sum, lineage.parent));
    } else if (parent) {
        lineage.key = request->colour;
        lineage.occurrence = request->origin == ORIGIN_SPLIT ? parent->splits++ : parent->grows++;
    }
    if (parent) {
        parent->has_descendants = true;
        lineage.rank = -1;
    }
    return lineage;
}

static void define(const struct comm *comm)
{
    struct record_comm record = comm->lineage;
    record.time = clock_ticks();
    record.id = comm->id;
    journal_append_definition(RECORD_COMM, &record, JOURNAL_WORDS(comm), NULL);
}

// A wrong "yes" only costs a little time per call.
static bool may_be_nonblocking(const struct comm_request *request, const struct comm *parent)
{
    return (request->config && request->config->blocking == 0) || (parent && parent->nonblocking) ||
           getenv("NCCL_COMM_BLOCKING");
}

int64_t creation_begin(const struct comm_request *request, struct comm *parent,
                       const struct nccl_copy *copy, int64_t batch)
{
    gpu_prepare(-1);
    struct record_comm lineage = lineage_of(request, parent);
    if (!request->destination ||
        (request->origin == ORIGIN_SPLIT && request->colour == NCCL_SPLIT_NOCOLOR))
        return 0;
    int64_t first = 0;
    for (int i = 0; i < (request->origin == ORIGIN_LOCAL ? request->size : 1); i++) {
        struct comm *comm = comms_allocate();
        if (!comm)
            break;
        if (request->origin == ORIGIN_LOCAL) {
            lineage.rank = i;
            lineage.device = request->list ? request->list[i] : i;
        }
        comm->copy = copy;
        comm->nonblocking = may_be_nonblocking(request, parent);
        comm->lineage = lineage;
        comm->destination = request->destination + i;
        comm->batch = batch;
        define(comm);
        first = first ?: comm->id;
        pthread_mutex_lock(&creation.lock);
        comm->next_unborn = creation.unborn;
        creation.unborn = comm;
        pthread_mutex_unlock(&creation.lock);
    }
    return first;
}

// Outside the call that was given it, the job's variable may be gone; the kernel reads it safely.
static ncclComm_t peek(const struct comm *comm)
{
    ncclComm_t handle = NULL;
    struct iovec local = {&handle, sizeof handle}, remote = {comm->destination, sizeof handle};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == sizeof handle ? handle : NULL;
}

// Takes the first awaited communicator that `wanted` accepts off the list.
static struct comm *take_unborn(bool (*wanted)(const struct comm *, int64_t), int64_t key)
{
    if (!creation.unborn)
        return NULL;
    pthread_mutex_lock(&creation.lock);
    struct comm *before = NULL, *comm = creation.unborn;
    for (; comm && !wanted(comm, key); comm = comm->next_unborn)
        before = comm;
    if (comm && before)
        before->next_unborn = comm->next_unborn;
    else if (comm)
        creation.unborn = comm->next_unborn;
    pthread_mutex_unlock(&creation.lock);
    return comm;
}

static ncclComm_t delivered(const struct comm *comm)
{
    return __atomic_load_n(comm->destination, __ATOMIC_ACQUIRE);
}

static bool is_of_batch(const struct comm *comm, int64_t batch)
{
    return comm->batch == batch;
}

static bool is_delivered_in_batch(const struct comm *comm, int64_t batch)
{
    return comm->batch == batch && delivered(comm);
}

void creation_returned(int64_t batch, ncclResult_t result, bool in_group)
{
    // NCCL may write the handle until the group ends, so the job has kept its variable till now.
    if (in_group)
        return;
    bool failed = result_is_failure(result);
    for (struct comm *comm;
         (comm = take_unborn(failed ? is_of_batch : is_delivered_in_batch, batch));) {
        if (failed) {
            comms_release(comm);
            continue;
        }
        comms_bind(comm, delivered(comm));
        creation_complete(comm);
    }
}

static bool is_delivered_child(const struct comm *comm, int64_t parent)
{
    return comm->nonblocking && comm->lineage.parent == parent && peek(comm);
}

void creation_bind_children(const struct comm *parent)
{
    for (struct comm *comm; (comm = take_unborn(is_delivered_child, parent->id));)
        comms_bind(comm, peek(comm));
}

static bool has_handle(const struct comm *comm, int64_t handle)
{
    return comm->nonblocking && peek(comm) == (ncclComm_t)handle;
}

struct comm *creation_claim(ncclComm_t handle)
{
    struct comm *comm = take_unborn(has_handle, (intptr_t)handle);
    if (comm)
        comms_bind(comm, handle);
    return comm;
}

static bool ask_nccl(struct comm *comm)
{
    const struct nccl_copy *copy = comm->copy;
    ncclResult_t (*get_state)(ncclComm_t, ncclResult_t *) = copy->real[FUNCTION_CommGetAsyncError];
    ncclResult_t state = ncclSuccess;
    // Any other question to an unready communicator makes NCCL warn.
    if (comm->nonblocking && get_state &&
        (get_state(comm->handle, &state) != ncclSuccess || state != ncclSuccess))
        return false;
    struct record_comm *lineage = &comm->lineage;
    int answer;
    if (copy->count && copy->count(comm->handle, &answer) == ncclSuccess)
        lineage->size = answer;
    if (copy->user_rank && copy->user_rank(comm->handle, &answer) == ncclSuccess)
        lineage->rank = answer;
    if (copy->device && copy->device(comm->handle, &answer) == ncclSuccess)
        lineage->device = answer;
    return lineage->size > 0;
}

void creation_complete(struct comm *comm)
{
    pthread_mutex_lock(&creation.completing);
    if (!comm->ready && comm->handle && ask_nccl(comm)) {
        comm->counters = calloc(2 * comm->lineage.size + 1, sizeof *comm->counters);
        comm->channel_count = comm->counters ? 2 * comm->lineage.size + 1 : 0;
        comm->device = comm->lineage.device;
        comm->lineage.ready = true;
        define(comm);
        gpu_prepare(comm->device < 0 ? 0 : comm->device);
        if (!creation.any_completed)
            rdma_record();
        creation.any_completed = true;
        comm->ready = true;
    }
    pthread_mutex_unlock(&creation.completing);
}

void creation_note_grow_id(struct comm *parent, const ncclUniqueId *id)
{
    parent->has_descendants = true;
    JOURNAL_DEFINE(grow_id, NULL, .comm = parent->id, .key = hash_id(id),
                   .occurrence = parent->grows);
}

void creation_forget_after_fork(void)
{
    memset(&creation, 0, sizeof creation);
}
