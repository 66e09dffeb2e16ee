// Times a call to an idle NCCL with and without the preloaded wrapper, in alternating rounds.
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 201,
    CALLS = 10000, // few enough that the drain keeps up, so that every call is really stored
    SIGNATURES = 16,
};

static double nanos_per_call(__typeof__(ncclAllReduce) *all_reduce, ncclComm_t comm)
{
    static float data[SIGNATURES];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < CALLS; i++)
        all_reduce(data, data, 1 + i % SIGNATURES, ncclFloat, ncclSum, comm, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / CALLS;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(void)
{
    ncclComm_t comm;
    if (ncclCommInitRank(&comm, 1, (ncclUniqueId){{0}}, 0) != ncclSuccess)
        return 1;
    double added[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        added[round] = nanos_per_call(ncclAllReduce, comm) - nanos_per_call(pncclAllReduce, comm);
        usleep(10000);
    }
    qsort(added, ROUNDS, sizeof *added, ascending);
    printf("The wrapper adds %.0f ns per call (10th to 90th percentile: %.0f to %.0f; %d calls).\n",
           added[ROUNDS / 2], added[ROUNDS / 10], added[ROUNDS - 1 - ROUNDS / 10], ROUNDS * CALLS);
    return 0;
}
