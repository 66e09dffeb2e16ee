/* How a test program asks the stand-ins for a failure that only hardware or a network could give.
 * It looks these up with dlsym, so that it also runs on NVIDIA's libraries. */
#ifndef STANDIN_TROUBLE_H
#define STANDIN_TROUBLE_H

#include <cuda.h>

enum trouble {
    TROUBLE_NONE,
    TROUBLE_NO_MEMORY,     /* creating a communicator fails */
    TROUBLE_DEAD_PATH,     /* kernels start, and no data moves */
    TROUBLE_NETWORK_ERROR, /* the same, with an asynchronous error */
    TROUBLE_STUCK_CALL,    /* a call that issues an operation never returns */
};

/* In this process, from now on. */
void standin_nccl_suffer(enum trouble trouble);
/* Enqueues a kernel that fails, and with it every later call on its context. */
void standin_cuda_trap(CUstream stream);

#endif
