/* Traffic for the payload checks: every kind of operation, special values, and a timed loop. */
#include "tests/scenarios/buffers/rig.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEPS 12
#define COUNT 1001 /* odd, so that the slices of narrow types are not aligned */
#define BYTES (4 * COUNT * rig.ranks + 8)

static char *input, *output;

static void exchange(const void *from, void *to, size_t count, ncclDataType_t type)
{
    CHECK(ncclGroupStart());
    CHECK(ncclSend(from, count, type, (rig.rank + 1) % rig.ranks, rig.comm, rig.stream));
    CHECK(ncclRecv(to, count, type, (rig.rank + rig.ranks - 1) % rig.ranks, rig.comm, rig.stream));
    rig_await(ncclGroupEnd());
}

static void issue_each_kind(void)
{
    ncclComm_t comm = rig.comm;
    CUstream stream = rig.stream;
    rig_await(ncclReduceScatter(input, output, COUNT, ncclFloat32, ncclSum, comm, stream));
    rig_await(ncclAllReduce(input, output, COUNT, ncclFloat32, ncclSum, comm, stream));
    rig_await(ncclAllGather(input + rig.rank, output + 1, COUNT, ncclUint8, comm, stream));
    rig_await(ncclAlltoAll(input, output, COUNT, ncclFloat16, comm, stream));
    rig_await(ncclBroadcast(input, output, COUNT, ncclInt32, 1, comm, stream));
    rig_await(ncclReduce(input, output, COUNT, ncclInt32, ncclSum, 0, comm, stream));
    exchange(input, output, COUNT, ncclInt32);
}

static void run_steps(bool in_graph, int nan_step)
{
    input = rig_allocate(BYTES);
    output = rig_allocate(BYTES);
    CUgraphExec graph = NULL;
    if (in_graph) {
        rig_begin_capture();
        issue_each_kind();
        graph = rig_end_capture();
    }
    for (int step = 0; step < STEPS; step++) {
        /* Finite, whether read as float32 or as float16. */
        rig_fill(input, BYTES, 0x3c000000 + 100 * step + 7 * rig.rank);
        if (step == nan_step && rig.rank == 2)
            CHECK(cuMemcpyHtoD((CUdeviceptr)input + 4 * (COUNT + 5), &(float){NAN}, 4));
        if (graph)
            CHECK(cuGraphLaunch(graph, rig.stream));
        else
            issue_each_kind();
        CHECK(cuStreamSynchronize(rig.stream));
    }
    if (graph)
        CHECK(cuGraphExecDestroy(graph));
}

static void traffic(void)
{
    run_steps(false, -1);
}

static void graph_traffic(void)
{
    run_steps(true, -1);
}

static void nan_traffic(void)
{
    run_steps(false, 3);
}

static void nan_graph_traffic(void)
{
    run_steps(true, 3);
}

/* The stand-in lacks these two. */
static void rooted(void)
{
    __typeof__(ncclGather) *gather = dlsym(RTLD_DEFAULT, "ncclGather");
    __typeof__(ncclScatter) *scatter = dlsym(RTLD_DEFAULT, "ncclScatter");
    if (!gather || !scatter)
        abort();
    input = rig_allocate(BYTES);
    output = rig_allocate(BYTES);
    rig_fill(input, BYTES, 7 * rig.rank);
    CHECK(gather(input, output, COUNT, ncclUint8, 1, rig.comm, rig.stream));
    CHECK(scatter(input, output, COUNT, ncclUint8, 2, rig.comm, rig.stream));
}

/* Rank 0 issues only after the others have, so a check that waited for its stream would hang. */
static void held_up(void)
{
    input = rig_allocate(BYTES);
    output = rig_allocate(BYTES);
    rig_fill(input, BYTES, 0x3c000000);
    issue_each_kind();
    CHECK(cuStreamSynchronize(rig.stream));
    if (rig.rank == 0)
        rig_await_peers();
    issue_each_kind();
    if (rig.rank > 0)
        rig_arrive();
}

/* For each floating type: the largest finite value, two infinities and three NaNs. */
static void special_values(void)
{
    static const uint16_t float16[] = {0x7bff, 0x7c00, 0xfc00, 0x7c01, 0xfe00, 0x7fff};
    static const uint16_t bfloat16[] = {0x7f7f, 0x7f80, 0xff80, 0x7f81, 0xffc0, 0x7fff};
    static const uint8_t e5m2[] = {0x7b, 0x7c, 0xfc, 0x7d, 0xfe, 0x7f};
    static const uint8_t e4m3[] = {0x7e, 0x78, 0xf8, 0x7f, 0xff, 0x7f}; /* it has no infinity */
    static const float float32[] = {0x1.fffffep127F, INFINITY, -INFINITY, NAN, -NAN, NAN};
    static const double float64[] = {0x1.fffffffffffffp1023, INFINITY, -INFINITY, NAN, -NAN, NAN};
    const struct {
        const void *values;
        size_t size;
        ncclDataType_t type;
    } rows[] = {
        {float16, sizeof float16, ncclFloat16}, {bfloat16, sizeof bfloat16, ncclBfloat16},
        {float32, sizeof float32, ncclFloat32}, {float64, sizeof float64, ncclFloat64},
        {e5m2, sizeof e5m2, ncclFloat8e5m2},    {e4m3, sizeof e4m3, ncclFloat8e4m3},
        {float32, sizeof float32, ncclInt32},
    };
    input = rig_allocate(BYTES);
    for (size_t i = 0; i < LENGTH(rows); i++) {
        CHECK(cuMemcpyHtoD((CUdeviceptr)input, rows[i].values, rows[i].size));
        CHECK(ncclBroadcast(input, input, 6, rows[i].type, 0, rig.comm, rig.stream));
        CHECK(cuStreamSynchronize(rig.stream));
    }
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void reduce_in_place(size_t size, int repeats)
{
    for (int i = 0; i < repeats; i++)
        CHECK(ncclAllReduce(input, input, size / 4, ncclInt32, ncclSum, rig.comm, rig.stream));
}

static void time_all_reduce(size_t size, bool in_graph, int rounds)
{
    enum {
        REPEATS = 10
    };
    CUgraphExec graph = NULL;
    if (in_graph) {
        rig_begin_capture();
        reduce_in_place(size, REPEATS);
        graph = rig_end_capture();
    }
    double start = 0;
    for (int round = -rounds / 10; round < rounds; round++) {
        if (round == 0) {
            CHECK(cuStreamSynchronize(rig.stream));
            start = seconds();
        }
        if (graph)
            CHECK(cuGraphLaunch(graph, rig.stream));
        else
            reduce_in_place(size, REPEATS);
    }
    CHECK(cuStreamSynchronize(rig.stream));
    if (rig.rank == 0)
        printf("%zu bytes, %s: %.1f us\n", size, in_graph ? "graph" : "eager",
               (seconds() - start) * 1e6 / rounds / REPEATS);
    if (graph)
        CHECK(cuGraphExecDestroy(graph));
}

static void cost(void)
{
    input = rig_allocate(64 * rig.unit);
    for (int in_graph = 0; in_graph < 2; in_graph++) {
        time_all_reduce(1024, in_graph, 1000);
        time_all_reduce(64 * rig.unit, in_graph, 50);
    }
}

const struct scenario payload_scenarios[] = {
    {"traffic", traffic, 4, false},
    {"traffic-nonblocking", traffic, 4, true},
    {"graph-traffic", graph_traffic, 4, false},
    {"nan", nan_traffic, 4, false},
    {"graph-nan", nan_graph_traffic, 4, false},
    {"rooted", rooted, 4, false},
    {"held-up", held_up, 4, false},
    {"special-values", special_values, 2, false},
    {"cost", cost, 2, false},
    {0},
};
