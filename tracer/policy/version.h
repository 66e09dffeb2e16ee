// NCCL's versions, numbered as ncclGetVersion has done since 2.9.
#pragma once

#include <stddef.h>

enum {
    NCCL_VERSION_UNKNOWN = 0
};

#define VERSION_FORMAT "%d.%d.%d"
#define VERSION_PARTS(version) (version) / 10000, (version) / 100 % 100, (version) % 100

struct version_range {
    int first, last;
};

// "2.28.9" is one version, and "2.28" all its patches. Other text gives NCCL_VERSION_UNKNOWN.
struct version_range version_parse(const char *text, size_t size);
