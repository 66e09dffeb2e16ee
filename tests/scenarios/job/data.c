/* Issues operations, and checks each one's output against what its inputs imply. */
#include "tests/scenarios/job/job.h"

#include <stdio.h>

/* Small whole numbers, whose sums are exact in any order. */
static float input_of(int id, int step, int index)
{
    return (float)((id * 7 + step % 101 * 3 + index) % 101);
}

static CUdeviceptr slot_address(const struct rank *rank, int slot)
{
    return rank->output + sizeof(float) * ELEMENTS * options.ranks * slot;
}

void data_load(struct rank *rank)
{
    float input[ELEMENTS * MAX_RANKS];
    int count = ELEMENTS * options.ranks;
    for (int i = 0; i < count; i++)
        input[i] = input_of(rank->id, rank->step, i);
    CUDA(cuMemcpyHtoD(rank->input, input, sizeof(float) * count));
}

static ncclResult_t call_nccl(const struct rank *rank, const struct operation *operation,
                              ncclDataType_t type, ncclRedOp_t reduction)
{
    void *input = (void *)rank->input, *output = (void *)slot_address(rank, operation->slot);
    int count = operation->count, peer = operation->peer;
    ncclComm_t comm = operation->team->comm;
    CUstream stream = rank->stream;
    switch (operation->kind) {
    case ALL_REDUCE:
        return ncclAllReduce(input, output, count, type, reduction, comm, stream);
    case BCAST:
        return ncclBcast(peer == operation->team->index ? input : output, count, type, peer, comm,
                         stream);
    case BROADCAST:
        return ncclBroadcast(input, output, count, type, peer, comm, stream);
    case REDUCE:
        return ncclReduce(input, output, count, type, reduction, peer, comm, stream);
    case ALL_GATHER:
        return ncclAllGather(input, output, count, type, comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(input, output, count, type, reduction, comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(input, output, count, type, comm, stream);
    case SEND:
        return ncclSend(input, count, type, peer, comm, stream);
    default:
        return ncclRecv(output, count, type, peer, comm, stream);
    }
}

static void issue(struct rank *rank, struct operation operation, ncclDataType_t type,
                  ncclRedOp_t reduction)
{
    operation.slot = rank->captured_slots + rank->unchecked.count;
    rank->unchecked.list[rank->unchecked.count++] = operation;
    ncclResult_t result = call_nccl(rank, &operation, type, reduction);
    check_nccl(result, "an operation");
    if (result == ncclInProgress)
        team_await(operation.team);
}

void data_issue(struct rank *rank, enum kind kind, const struct team *team, int count, int peer)
{
    issue(rank, (struct operation){kind, team, count, peer, 0}, ncclFloat32, ncclSum);
}

void data_all_reduce(struct rank *rank, const struct team *team)
{
    enum fault mistake = rank->mistake;
    rank->mistake = NO_FAULT;
    if (mistake == GPU_ERROR)
        gpu_trap(rank);
    struct operation operation = {
        .kind = mistake == WRONG_OP ? ALL_GATHER : ALL_REDUCE,
        .team = team,
        .count = mistake == WRONG_COUNT ? ELEMENTS / 2 : ELEMENTS,
    };
    issue(rank, operation, mistake == WRONG_TYPE ? ncclInt32 : ncclFloat32,
          mistake == WRONG_REDUCTION ? ncclMax : ncclSum);
}

static int output_count(const struct operation *operation)
{
    bool is_root = operation->peer == operation->team->index;
    switch (operation->kind) {
    case ALL_GATHER:
    case ALL_TO_ALL:
        return operation->count * operation->team->size;
    case BCAST:
        return is_root ? 0 : operation->count;
    case REDUCE:
        return is_root ? operation->count : 0;
    case SEND:
        return 0;
    default:
        return operation->count;
    }
}

static float sum_of(const struct team *team, int step, int index)
{
    float sum = 0;
    for (int i = 0; i < team->size; i++)
        sum += input_of(team->members[i], step, index);
    return sum;
}

static float expected(const struct operation *operation, int step, int index)
{
    const struct team *team = operation->team;
    int count = operation->count, own_part = team->index * count;
    switch (operation->kind) {
    case ALL_REDUCE:
    case REDUCE:
        return sum_of(team, step, index);
    case REDUCE_SCATTER:
        return sum_of(team, step, own_part + index);
    case ALL_GATHER:
        return input_of(team->members[index / count], step, index % count);
    case ALL_TO_ALL:
        return input_of(team->members[index / count], step, own_part + index % count);
    default:
        return input_of(team->members[operation->peer], step, index);
    }
}

static void check_operation(struct rank *rank, const struct operation *operation)
{
    union {
        float value;
        uint32_t bits;
    } output[ELEMENTS * MAX_RANKS];
    int count = output_count(operation);
    if (count)
        CUDA(cuMemcpyDtoH(output, slot_address(rank, operation->slot), sizeof(float) * count));
    for (int i = 0; i < count; i++) {
        rank->checksum = rank->checksum * 31 + output[i].bits;
        float right = expected(operation, rank->step, i);
        if (output[i].value == right || options.fault == WRONG_REDUCTION || rank->saw_wrong_data)
            continue;
        rank->saw_wrong_data = true;
        fprintf(stderr, "job: rank %d, step %d, slot %d, element %d: %g instead of %g\n", rank->id,
                rank->step, operation->slot, i, output[i].value, right);
    }
}

void data_check(struct rank *rank)
{
    CUDA(cuStreamSynchronize(rank->stream));
    for (int i = 0; i < rank->unchecked.count; i++)
        check_operation(rank, &rank->unchecked.list[i]);
    rank->operation_count += rank->unchecked.count;
    rank->unchecked.count = 0;
}
