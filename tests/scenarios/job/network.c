/* Breaks the sockets over which real NCCL moves this process's data, and watches for errors. */
#include "tests/scenarios/job/job.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MAX_DESCRIPTORS 1024

/* NCCL connects at a communicator's first operation. What was open before carries no data. */
static bool was_open[MAX_DESCRIPTORS];

static bool is_connection(int descriptor)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    return getpeername(descriptor, (struct sockaddr *)&peer, &size) == 0 &&
           (peer.ss_family == AF_INET || peer.ss_family == AF_INET6);
}

void network_note_sockets(void)
{
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        was_open[descriptor] = is_connection(descriptor);
}

static bool carries_data(int descriptor)
{
    return !was_open[descriptor] && is_connection(descriptor);
}

void network_drop_packets(void)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program = {1, &drop};
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        if (carries_data(descriptor) &&
            setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0)
            quit(EXIT_SKIP, "this kernel has no socket filters");
}

/* Only this side notices: nothing is sent. */
void network_close_input(void)
{
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        if (carries_data(descriptor))
            shutdown(descriptor, SHUT_RD);
}

/* Waits as NCCL's manual advises, and gives up at an asynchronous error. */
void polled_step(struct rank *rank)
{
    ncclComm_t comm = rank->world->comm;
    gpu_compute(rank);
    data_all_reduce(rank, rank->world);
    for (ncclResult_t state; cuStreamQuery(rank->stream) == CUDA_ERROR_NOT_READY; sleep_us(1000)) {
        NCCL(ncclCommGetAsyncError(comm, &state));
        if (state == ncclSuccess)
            continue;
        NCCL(ncclCommAbort(comm));
        quit(EXIT_FAILURE, "an asynchronous error: %s", ncclGetErrorString(state));
    }
}
