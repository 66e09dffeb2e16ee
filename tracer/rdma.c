#include "tracer/rdma.h"

#include <glob.h>
#include <stdbool.h>
#include <string.h>

#include "tracer/journal.h"
#include "tracer/small_file.h"

#define VERBS_DEVICE "/dev/infiniband/uverbs"

static bool is_active(const char *state_file)
{
    char state[32];
    small_file_read(state_file, state, sizeof state);
    return strstr(state, "ACTIVE");
}

static bool is_verbs_device(const char *descriptor)
{
    char target[sizeof VERBS_DEVICE] = "";
    return readlink(descriptor, target, sizeof target - 1) > 0 && strcmp(target, VERBS_DEVICE) == 0;
}

static unsigned count_paths(const char *pattern, bool (*counts)(const char *))
{
    glob_t found = {0};
    unsigned count = 0;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            count += counts(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

void rdma_record(void)
{
    unsigned adapters = count_paths("/sys/class/infiniband/*/ports/*/state", is_active);
    journal_fact(FACT_HOST, SOURCE_LAGGARD, "rdma-adapters=%u", adapters);
    journal_fact(FACT_HOST, SOURCE_LAGGARD, "rdma-open=%d",
                 adapters && count_paths("/proc/self/fd/*", is_verbs_device));
}
