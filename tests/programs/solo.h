// A one-rank job on the stand-ins, for programs that test something other than communication.
#pragma once

#include <cuda.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                        \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

struct solo {
    ncclComm_t comm;
    CUstream stream;
    float data[2];
};

static inline void solo_start(struct solo *solo)
{
    CUcontext context;
    ncclUniqueId id;
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    CHECK(!cuStreamCreate(&solo->stream, CU_STREAM_NON_BLOCKING));
    CHECK(!ncclGetUniqueId(&id) && !ncclCommInitRank(&solo->comm, 1, id, 0));
}

// Each is one operation, with no kernel.
static inline void solo_call(struct solo *solo, long count)
{
    for (long i = 0; i < count; i++)
        CHECK(!ncclAllReduce(solo->data, solo->data, 0, ncclFloat, ncclSum, solo->comm,
                             solo->stream));
}

// Each is two operations, in one kernel.
static inline void solo_launch(struct solo *solo, long count)
{
    for (long i = 0; i < count; i++) {
        CHECK(!ncclGroupStart());
        CHECK(!ncclSend(solo->data, 1, ncclFloat, 0, solo->comm, solo->stream));
        CHECK(!ncclRecv(solo->data + 1, 1, ncclFloat, 0, solo->comm, solo->stream));
        CHECK(!ncclGroupEnd());
    }
}
