/* What a kernel does: its collectives in turn, then its sends and receives together. */
#include "tests/standin/nccl/library.h"

size_t type_size(ncclDataType_t type)
{
    static const unsigned char sizes[ncclNumTypes] = {
        [ncclInt8] = 1,    [ncclUint8] = 1,    [ncclInt32] = 4,      [ncclUint32] = 4,
        [ncclInt64] = 8,   [ncclUint64] = 8,   [ncclFloat16] = 2,    [ncclFloat32] = 4,
        [ncclFloat64] = 8, [ncclBfloat16] = 2, [ncclFloat8e4m3] = 1, [ncclFloat8e5m2] = 1,
    };
    return (size_t)type < LENGTH(sizes) ? sizes[type] : 0;
}

size_t operation_input_bytes(const struct operation *operation, int ranks)
{
    bool per_peer = operation->kind == REDUCE_SCATTER || operation->kind == ALL_TO_ALL;
    return operation->count * type_size(operation->type) * (per_peer ? ranks : 1);
}

static struct message *contribution(const struct endpoint *self, int rank)
{
    return fabric_contribution(self->fabric, self->size, rank, self->rounds);
}

static double element(const struct message *message, ncclDataType_t type, size_t index)
{
    const void *data = message->data;
    if (type == ncclFloat32)
        return ((const float *)data)[index];
    return ((const int32_t *)data)[index];
}

static double combine(ncclRedOp_t reduction, double a, double b)
{
    switch (reduction) {
    case ncclProd:
        return a * b;
    case ncclMax:
        return a > b ? a : b;
    case ncclMin:
        return a < b ? a : b;
    default:
        return a + b;
    }
}

static void reduce(const struct endpoint *self, const struct operation *operation, size_t first)
{
    for (size_t i = 0; i < operation->count; i++) {
        double value = element(contribution(self, 0), operation->type, first + i);
        for (int rank = 1; rank < self->size; rank++)
            value = combine(operation->reduction, value,
                            element(contribution(self, rank), operation->type, first + i));
        if (operation->reduction == ncclAvg)
            value /= self->size;
        if (operation->type == ncclFloat32)
            ((float *)operation->output)[i] = (float)value;
        else
            ((int32_t *)operation->output)[i] = (int32_t)(int64_t)value;
    }
}

static void write_output(const struct endpoint *self, const struct operation *operation)
{
    size_t bytes = operation->count * type_size(operation->type);
    size_t offset = operation->kind == ALL_TO_ALL ? self->rank * bytes : 0;
    switch (operation->kind) {
    case BROADCAST:
        memcpy(operation->output, contribution(self, operation->peer)->data, bytes);
        break;
    case ALL_GATHER:
    case ALL_TO_ALL:
        for (int rank = 0; rank < self->size; rank++)
            memcpy((char *)operation->output + rank * bytes,
                   contribution(self, rank)->data + offset, bytes);
        break;
    case REDUCE_SCATTER:
        reduce(self, operation, self->rank * operation->count);
        break;
    default:
        if (operation->kind == ALL_REDUCE || operation->peer == self->rank)
            reduce(self, operation, 0);
    }
}

static bool same_signature(const struct signature *a, const struct signature *b)
{
    return a->kind == b->kind && a->count == b->count && a->type == b->type && a->root == b->root;
}

/* NCCL compares nothing, so counts that differ by less than it moves at a time go unnoticed. */
static bool can_finish_together(const struct signature *a, const struct signature *b)
{
    struct signature near = *b;
    if ((uint64_t)llabs((long long)(a->count - b->count)) <= a->count / 100000)
        near.count = a->count;
    return same_signature(a, &near);
}

static void hang(struct endpoint *self)
{
    while (!self->halted)
        fabric_sleep(self->fabric, self->fabric->bell);
}

static void run_collective(struct endpoint *self, const struct operation *operation)
{
    self->rounds++;
    struct message *mine = contribution(self, self->rank);
    mine->signature =
        (struct signature){operation->kind, operation->count, operation->type, operation->peer};
    if (operation->kind != BROADCAST || operation->peer == self->rank)
        memcpy(mine->data, operation->input, operation_input_bytes(operation, self->size));
    if (!fabric_meet(self->fabric, &self->fabric->collective_arrivals, self->size, &self->halted))
        return;

    for (int rank = 0; rank < self->size; rank++) {
        if (!can_finish_together(&mine->signature, &contribution(self, rank)->signature)) {
            hang(self);
            return;
        }
    }
    write_output(self, operation);
}

enum stage {
    WAITING,
    POSTED,
    DONE,
};

/* A send ends when its message has been taken. One of another size or type is never taken. */
static enum stage advance(const struct endpoint *self, const struct operation *operation,
                          enum stage stage)
{
    struct signature signature = {.count = operation->count, .type = operation->type};
    size_t bytes = operation_input_bytes(operation, self->size);
    if (operation->kind == RECEIVE) {
        struct message *box = fabric_mailbox(self->fabric, self->size, operation->peer, self->rank);
        if (!box->full || !same_signature(&box->signature, &signature))
            return WAITING;
        memcpy(operation->output, box->data, bytes);
        box->full = false;
        return DONE;
    }
    struct message *box = fabric_mailbox(self->fabric, self->size, self->rank, operation->peer);
    if (stage == POSTED)
        return box->full ? POSTED : DONE;
    box->signature = signature;
    memcpy(box->data, operation->input, bytes);
    box->full = true;
    return POSTED;
}

static void run_transfers(const struct plan *plan)
{
    struct endpoint *self = plan->endpoint;
    enum stage stages[MAX_GROUPED_OPERATIONS] = {WAITING};
    for (bool unfinished = true; unfinished && !self->halted;) {
        uint32_t heard = self->fabric->bell;
        bool moved = false;
        bool lane_busy[2][MAX_RANKS] = {{false}}; /* keeps the order to and from each peer */
        unfinished = false;
        for (size_t i = 0; i < plan->count; i++) {
            const struct operation *operation = &plan->operations[i];
            bool *busy = &lane_busy[operation->kind == SEND][operation->peer];
            if (operation->kind < SEND || stages[i] == DONE || *busy)
                continue;
            enum stage before = stages[i];
            stages[i] = advance(self, operation, before);
            moved |= stages[i] != before;
            *busy = stages[i] != DONE;
            unfinished |= *busy;
        }
        if (moved)
            fabric_ring(self->fabric);
        else if (unfinished)
            fabric_sleep(self->fabric, heard);
    }
}

void plan_run(const struct plan *plan)
{
    struct endpoint *self = plan->endpoint;
    pthread_mutex_lock(&self->in_use);
    while (plan->number > self->finished + 1)
        pthread_cond_wait(&self->advanced, &self->in_use);
    enum trouble trouble = library_trouble;
    if (trouble == TROUBLE_NETWORK_ERROR)
        self->network_error =
            library_fail(ncclRemoteError, "socketProgress: Connection closed by remote peer");
    if (trouble == TROUBLE_NETWORK_ERROR || trouble == TROUBLE_DEAD_PATH)
        hang(self);
    for (size_t i = 0; i < plan->count && !self->halted; i++)
        if (plan->operations[i].kind < SEND)
            run_collective(self, &plan->operations[i]);
    run_transfers(plan);
    if (plan->number)
        self->finished++;
    pthread_cond_broadcast(&self->advanced);
    pthread_mutex_unlock(&self->in_use);
}
