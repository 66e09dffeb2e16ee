#include "tests/scenarios/buffers/rig.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct rig rig;

static struct meeting {
    atomic_bool has_id;
    ncclUniqueId id;
    atomic_int arrivals;
} * meeting;

void rig_check(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "rank %d: %s gave %d\n", rig.rank, call, result);
    exit(EXIT_FAILURE);
}

void rig_await(ncclResult_t result)
{
    while (result == ncclInProgress)
        CHECK(ncclCommGetAsyncError(rig.comm, &result));
    CHECK(result);
}

void rig_arrive(void)
{
    meeting->arrivals++;
}

void rig_await_peers(void)
{
    while (meeting->arrivals < rig.ranks - 1)
        usleep(1000);
}

void *rig_allocate(size_t size)
{
    CUdeviceptr address;
    CHECK(cuMemAlloc(&address, size));
    return (void *)address;
}

static uint32_t *host_words(size_t size)
{
    uint32_t *words = malloc(size);
    if (!words)
        abort();
    return words;
}

void rig_fill(void *buffer, size_t size, uint32_t seed)
{
    uint32_t *words = host_words(size);
    for (size_t i = 0; i < size / 4; i++)
        words[i] = seed + i;
    CHECK(cuMemcpyHtoD((CUdeviceptr)buffer, words, size));
    free(words);
}

void rig_verify(const char *step, const void *buffer, size_t size, uint32_t seed)
{
    uint32_t *words = host_words(size);
    CHECK(cuStreamSynchronize(rig.stream));
    CHECK(cuMemcpyDtoH(words, (CUdeviceptr)buffer, size));
    size_t wrong = 0;
    for (size_t i = 0; i < size / 4; i++)
        wrong += words[i] != (uint32_t)(seed + i);
    printf("rank %d %s: %zu wrong\n", rig.rank, step, wrong);
    fflush(stdout);
    free(words);
}

void rig_begin_capture(void)
{
    CHECK(cuStreamBeginCapture(rig.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec rig_end_capture(void)
{
    CUgraph graph;
    CUgraphExec executable;
    CHECK(cuStreamEndCapture(rig.stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cuGraphDestroy(graph));
    return executable;
}

static void join(bool nonblocking)
{
    int devices;
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&devices));
    CHECK(cuDeviceGet(&rig.device, rig.rank % devices));
    CHECK(cuDevicePrimaryCtxRetain(&context, rig.device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&rig.stream, CU_STREAM_DEFAULT));
    if (rig.rank == 0) {
        CHECK(ncclGetUniqueId(&meeting->id));
        meeting->has_id = true;
    }
    while (!meeting->has_id)
        usleep(1000);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = !nonblocking;
    rig_await(ncclCommInitRankConfig(&rig.comm, rig.ranks, meeting->id, rig.rank, &config));
}

static _Noreturn void run_rank(const struct scenario *scenario, unsigned patience)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    join(scenario->nonblocking);
    alarm(patience);
    scenario->run();
    CHECK(cuStreamSynchronize(rig.stream));
    alarm(0);
    CHECK(ncclCommDestroy(rig.comm));
    exit(EXIT_SUCCESS);
}

static const struct scenario *find_scenario(const char *name)
{
    const struct scenario *lists[] = {lifetime_scenarios, misuse_scenarios, payload_scenarios};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++)
            if (strcmp(scenario->name, name) == 0)
                return scenario;
    return NULL;
}

int main(int count, char **words)
{
    const struct scenario *scenario = count == 4 ? find_scenario(words[1]) : NULL;
    if (!scenario) {
        fputs("usage: buffers SCENARIO UNIT-BYTES PATIENCE-SECONDS\n", stderr);
        return 2;
    }
    rig.ranks = scenario->ranks;
    rig.unit = strtoul(words[2], NULL, 10);
    meeting =
        mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (rig.rank = 0; rig.rank < rig.ranks; rig.rank++)
        if (fork() == 0)
            run_rank(scenario, strtoul(words[3], NULL, 10));
    int failures = 0;
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures > 0;
}
