/* How the stand-in CUPTI watches the stand-in driver. */
#ifndef STANDIN_OBSERVER_H
#define STANDIN_OBSERVER_H

#include <cupti.h>

struct queued_kernel {
    const char *name;
    uint32_t correlation;
    uint32_t graph; /* 0 outside a replay */
    uint32_t device;
    uint32_t stream;
};

struct observer {
    void (*driver_call)(CUpti_CallbackId id, const CUpti_CallbackData *call);
    /* A result other than NULL is passed to kernel_finished, on the stream's thread. */
    void *(*kernel_queued)(const struct queued_kernel *kernel);
    void (*kernel_finished)(void *token, uint64_t start_ns, uint64_t end_ns);
};

void standin_observe(const struct observer *observer);

#endif
