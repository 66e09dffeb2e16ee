/* Giving up, and sleeping. */
#include "tests/scenarios/job/job.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void quit(int status, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "job: %s\n", message);
    exit(status);
}

void check_cuda(CUresult result, const char *call)
{
    const char *text = NULL;
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &text);
    quit(EXIT_FAILURE, "%s: %s", call, text ? text : "unknown error");
}

void check_nccl(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess && result != ncclInProgress)
        quit(EXIT_FAILURE, "%s: %s: %s", call, ncclGetErrorString(result), ncclGetLastError(NULL));
}

void sleep_us(int64_t duration)
{
    struct timespec left = {.tv_sec = duration / 1000000, .tv_nsec = duration % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
