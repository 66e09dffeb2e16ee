#include "interpose/errors.h"

#include <sys/statvfs.h>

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
    if (creating && statvfs("/dev/shm", &shm) == 0)
        journal_fact(FACT_HOST, SOURCE_LAGGARD, "shm-free=%llu",
                     (unsigned long long)shm.f_bavail * shm.f_frsize);
}
