#include "tracer/gpu/device_log.h"

#include <sys/mman.h>

struct device_log_entry {
    _Atomic uint64_t words[DEVICE_LOG_WORDS];
    _Atomic uint64_t serial;
};

#define LOG_BYTES (DEVICE_LOG_ENTRIES * sizeof(struct device_log_entry))

bool device_log_open(struct device_log *log)
{
    // Laggard's own mapping, which stays readable whatever becomes of the context.
    void *entries =
        mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (entries == MAP_FAILED)
        return false;
    madvise(entries, LOG_BYTES, MADV_DONTFORK);
    log->entries = entries;
    return driver.host_register(entries, LOG_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS &&
           driver.host_pointer(&log->address, entries, 0) == CUDA_SUCCESS;
}

bool device_log_next(struct device_log *log, uint64_t words[DEVICE_LOG_WORDS], int32_t *missed)
{
    const struct device_log_entry *entry = &log->entries[log->read % DEVICE_LOG_ENTRIES];
    *missed = (int32_t)((uint32_t)entry->serial - 1 - log->read);
    if (*missed < 0)
        return false;
    for (unsigned i = 0; i < DEVICE_LOG_WORDS; i++)
        words[i] = entry->words[i];
    log->read += *missed + 1;
    return true;
}

void device_log_discard(struct device_log *log)
{
    if (log->entries)
        munmap(log->entries, LOG_BYTES);
}
