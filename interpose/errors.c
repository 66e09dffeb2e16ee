#include "interpose/errors.h"

#include <sys/statvfs.h>

#include "tracer/gpu/driver.h"
#include "tracer/journal.h"

enum {
    // A job that fails calls in a loop must not flood the ring of definitions.
    MAX_MESSAGES = 64
};

void errors_note(const struct nccl_copy *copy, int64_t comm, ncclResult_t result, bool creating)
{
    static _Atomic uint64_t noted;
    if (noted++ >= MAX_MESSAGES)
        return;
    const char *message = copy->last_error ? copy->last_error(NULL) : NULL;
    if (message && *message)
        JOURNAL_DEFINE(message, message, .comm = comm, .result = result);
    struct statvfs shm;
    // NCCL makes most of its shared memory when it first connects, not at creation.
    if ((creating || result == ncclSystemError) && statvfs("/dev/shm", &shm) == 0)
        journal_fact(FACT_HOST, SOURCE_LAGGARD, "shm-free=%llu",
                     (unsigned long long)shm.f_bavail * shm.f_frsize);
}

// After these, every call in the context fails.
static bool is_sticky(CUresult result)
{
    return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_NVLINK_UNCORRECTABLE ||
           result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

void errors_note_driver(CUresult result)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    if (is_sticky(result) && !atomic_flag_test_and_set(&noted))
        JOURNAL_IN_PASSING(gpu_error, .device = driver_current_device(), .result = result);
}
