#ifndef STANDIN_CUPTI_ACTIVITY_H
#define STANDIN_CUPTI_ACTIVITY_H

#include "tests/standin/observer.h"

void *activity_kernel_queued(const struct queued_kernel *kernel);
void activity_kernel_finished(void *token, uint64_t start_ns, uint64_t end_ns);

#endif
