/* Graphs that send and receive, in memory made of segments as PyTorch's expandable ones are. */
#include "tests/scenarios/buffers/rig.h"

#define SEGMENT (20 * rig.unit)
#define MESSAGE (8 * rig.unit)

static void map_segment(char *address)
{
    CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, rig.device};
    CUmemAllocationProp wanted = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                  .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CHECK(cuMemCreate(&handle, SEGMENT, &wanted, 0));
    CHECK(cuMemMap((CUdeviceptr)address, SEGMENT, 0, handle, 0));
    CHECK(cuMemSetAccess((CUdeviceptr)address, SEGMENT, &access, 1));
    CHECK(cuMemRelease(handle));
}

static char *segments(int count)
{
    CUdeviceptr address;
    CHECK(cuMemAddressReserve(&address, count * SEGMENT, 0, 0, 0));
    for (int i = 0; i < count; i++)
        map_segment((char *)address + i * SEGMENT);
    return (char *)address;
}

static void remap(char *address)
{
    CHECK(cuMemUnmap((CUdeviceptr)address, SEGMENT));
    map_segment(address);
}

struct exchange {
    char *send, *receive;
    int distance; /* to the peers */
    CUgraphExec graph;
};

static int source_of(const struct exchange *exchange)
{
    return (rig.rank + exchange->distance) % rig.ranks;
}

static void capture(struct exchange *exchange)
{
    int destination = (rig.rank + rig.ranks - exchange->distance) % rig.ranks;
    rig_begin_capture();
    CHECK(ncclGroupStart());
    CHECK(ncclSend(exchange->send, MESSAGE / 4, ncclInt32, destination, rig.comm, rig.stream));
    CHECK(ncclRecv(exchange->receive, MESSAGE / 4, ncclInt32, source_of(exchange), rig.comm,
                   rig.stream));
    CHECK(ncclGroupEnd());
    exchange->graph = rig_end_capture();
}

static void replay(const struct exchange *exchange, const char *step)
{
    static uint32_t round;
    round += 1000;
    rig_fill(exchange->send, MESSAGE, round + rig.rank);
    rig_fill(exchange->receive, MESSAGE, 0);
    CHECK(cuGraphLaunch(exchange->graph, rig.stream));
    rig_verify(step, exchange->receive, MESSAGE, round + source_of(exchange));
}

static void run_once(struct exchange exchange, const char *step)
{
    capture(&exchange);
    replay(&exchange, step);
    CHECK(cuGraphExecDestroy(exchange.graph));
}

static void run_twice(char *send, bool remap_between)
{
    struct exchange exchange = {.send = send, .receive = segments(1), .distance = 1};
    run_once(exchange, "first");
    if (remap_between)
        remap(exchange.receive);
    run_once(exchange, "second");
}

static void control(void)
{
    run_twice(segments(1), false);
}

static void stale(void)
{
    run_twice(segments(1), true);
}

static void mixed(void)
{
    run_twice(rig_allocate(MESSAGE), false);
}

static void live_remap(void)
{
    struct exchange exchange = {.send = segments(1), .receive = segments(1), .distance = 1};
    capture(&exchange);
    replay(&exchange, "first");
    remap(exchange.receive);
    replay(&exchange, "second");
    CHECK(cuGraphExecDestroy(exchange.graph));
}

static void span(void)
{
    char *send = segments(1), *pair = segments(2);
    run_once((struct exchange){send, pair + SEGMENT - MESSAGE / 2, 1, NULL}, "first");
    run_once((struct exchange){send, pair, 2, NULL}, "second");
    run_once((struct exchange){send, pair + SEGMENT, 2, NULL}, "third");
}

/* As `stale`, but with enough calls in between for NCCL to drop the first graph's registration. */
static void reclaimed(void)
{
    struct exchange exchange = {.send = segments(1), .receive = segments(1), .distance = 1};
    void *word = rig_allocate(4);
    run_once(exchange, "first");
    remap(exchange.receive);
    for (int i = 0; i < 40; i++) {
        CHECK(ncclAllReduce(word, word, 1, ncclInt32, ncclSum, rig.comm, rig.stream));
        CHECK(cuStreamSynchronize(rig.stream));
    }
    run_once(exchange, "second");
}

/* The allocator soon gives the address out again, which hides the bug. */
static void freed_under_graph(void)
{
    struct exchange exchange = {rig_allocate(MESSAGE), rig_allocate(MESSAGE), 1, NULL};
    capture(&exchange);
    replay(&exchange, "first");
    if (rig.rank == 1) {
        CHECK(cuMemFree((CUdeviceptr)exchange.receive));
        for (int tries = 0; rig_allocate(MESSAGE) != exchange.receive; tries++)
            CHECK(tries == 100);
    }
    replay(&exchange, "second");
    CHECK(cuGraphExecDestroy(exchange.graph));
}

/* Its twin: the graph outlives its buffer, but is not run again. */
static void freed_after_graph(void)
{
    struct exchange exchange = {rig_allocate(MESSAGE), rig_allocate(MESSAGE), 1, NULL};
    capture(&exchange);
    replay(&exchange, "first");
    CHECK(cuMemFree((CUdeviceptr)exchange.receive));
    CHECK(cuGraphExecDestroy(exchange.graph));
}

const struct scenario lifetime_scenarios[] = {
    {"control", control, 2, false},
    {"stale", stale, 2, false},
    {"live-remap", live_remap, 2, false},
    {"span", span, 4, false},
    {"mixed", mixed, 2, false},
    {"reclaimed", reclaimed, 2, false},
    {"freed-under-graph", freed_under_graph, 2, false},
    {"freed-after-graph", freed_after_graph, 2, false},
    {0},
};
