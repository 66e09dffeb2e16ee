/* A job of a few ranks that does one thing with its buffers, and checks the data that arrives.
 * It runs on the stand-ins and on a GPU alike. */
#ifndef BUFFERS_RIG_H
#define BUFFERS_RIG_H

#include <cuda.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(call) rig_check(call, #call)

struct scenario {
    const char *name;
    void (*run)(void);
    int ranks;
    bool nonblocking;
};

/* Each ends with a NULL name. */
extern const struct scenario lifetime_scenarios[], misuse_scenarios[], payload_scenarios[];

extern struct rig {
    int rank, ranks;
    size_t unit; /* of sizes: a MiB on a GPU */
    ncclComm_t comm;
    CUstream stream;
    CUdevice device;
} rig;

void rig_check(int result, const char *call);
/* Waits until a non-blocking communicator has done what it was asked. */
void rig_await(ncclResult_t result);
/* One rank waits, outside NCCL, until each of the others has arrived. */
void rig_arrive(void);
void rig_await_peers(void);
void *rig_allocate(size_t size);
/* Word i is `seed` + i. */
void rig_fill(void *buffer, size_t size, uint32_t seed);
/* Waits for the stream, and prints how many words are not as rig_fill would have them. */
void rig_verify(const char *step, const void *buffer, size_t size, uint32_t seed);
void rig_begin_capture(void);
CUgraphExec rig_end_capture(void);

#endif
