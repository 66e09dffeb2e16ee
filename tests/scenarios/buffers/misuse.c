/* Mistakes with registrations and bounds, on rank 1, and the tidy job that makes none. */
#include "tests/scenarios/buffers/rig.h"

#define COUNT 1024
#define BYTES (COUNT * 4)
#define IS_CULPRIT (rig.rank == 1)

static void all_reduce(const void *input, void *output, size_t count)
{
    rig_await(ncclAllReduce(input, output, count, ncclInt32, ncclSum, rig.comm, rig.stream));
    CHECK(cuStreamSynchronize(rig.stream));
}

static void *registered(void *buffer)
{
    void *handle;
    CHECK(ncclCommRegister(rig.comm, buffer, BYTES, &handle));
    return handle;
}

static void tidy(void)
{
    for (int round = 0; round < 3; round++) {
        char *buffer;
        CHECK(ncclMemAlloc((void **)&buffer, rig.ranks * BYTES));
        void *handle = registered(buffer), *again = registered(buffer);
        all_reduce(buffer, buffer, COUNT);
        CHECK(ncclCommDeregister(rig.comm, again));
        CHECK(ncclCommDeregister(rig.comm, handle));
        char *own = buffer + rig.rank * BYTES;
        CHECK(ncclAllGather(own, buffer, COUNT, ncclInt32, rig.comm, rig.stream));
        CHECK(ncclReduceScatter(buffer, own, COUNT, ncclInt32, ncclSum, rig.comm, rig.stream));
        CHECK(cuStreamSynchronize(rig.stream));
        CHECK(ncclMemFree(buffer));
    }
}

static void freed_while_registered(void)
{
    void *buffer = rig_allocate(BYTES), *handle = registered(buffer);
    all_reduce(buffer, buffer, COUNT);
    if (IS_CULPRIT)
        CHECK(cuMemFree((CUdeviceptr)buffer));
    CHECK(ncclCommDeregister(rig.comm, handle));
}

static void double_deregistration(void)
{
    void *buffer = rig_allocate(BYTES), *handle = registered(buffer);
    all_reduce(buffer, buffer, COUNT);
    CHECK(ncclCommDeregister(rig.comm, handle));
    if (IS_CULPRIT)
        ncclCommDeregister(rig.comm, handle);
}

static void register_each_step(int steps)
{
    void *buffer = rig_allocate(BYTES);
    for (int step = 0; step < steps; step++) {
        void *handle = registered(buffer);
        all_reduce(buffer, buffer, COUNT);
        if (!IS_CULPRIT)
            CHECK(ncclCommDeregister(rig.comm, handle));
    }
}

static void leak(void)
{
    register_each_step(5);
}

static void leftover(void)
{
    register_each_step(1);
}

static void partial(void)
{
    void *buffer = rig_allocate(BYTES), *handle = IS_CULPRIT ? NULL : registered(buffer);
    all_reduce(buffer, buffer, COUNT);
    CHECK(ncclCommDeregister(rig.comm, handle));
}

/* By one element, which the allocator's rounding keeps from crashing. */
static void overrun(void)
{
    all_reduce(rig_allocate(IS_CULPRIT ? BYTES - 4 : BYTES), rig_allocate(BYTES), COUNT);
}

/* Everybody passes the first slice as the input, which is in place only for rank 0. */
static void overlap(void)
{
    void *buffer = rig_allocate(rig.ranks * BYTES);
    CHECK(ncclAllGather(buffer, buffer, COUNT, ncclInt32, rig.comm, rig.stream));
}

static void reduce_on(CUstream stream)
{
    void *buffer = rig_allocate(BYTES);
    rig_await(ncclAllReduce(buffer, buffer, COUNT, ncclInt32, ncclSum, rig.comm, stream));
    CHECK(cuCtxSynchronize());
}

static void on_thread_stream(void)
{
    reduce_on(CU_STREAM_PER_THREAD);
}

static void on_own_stream(void)
{
    reduce_on(rig.stream);
}

const struct scenario misuse_scenarios[] = {
    {"tidy", tidy, 2, false},
    {"freed-while-registered", freed_while_registered, 2, false},
    {"double-deregistration", double_deregistration, 2, false},
    {"leak", leak, 2, false},
    {"leftover", leftover, 2, false},
    {"partial", partial, 2, false},
    {"overrun", overrun, 2, false},
    {"overlap", overlap, 2, false},
    {"thread-stream", on_thread_stream, 2, true},
    {"thread-stream-blocking", on_thread_stream, 2, false},
    {"own-stream", on_own_stream, 2, true},
    {0},
};
