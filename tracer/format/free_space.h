#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/statvfs.h>

// True if the file system has less than this free. Some report no size at all, and are never short.
static inline bool free_space_is_below(int folder, uint64_t bytes)
{
    struct statvfs space;
    return fstatvfs(folder, &space) == 0 && space.f_blocks &&
           space.f_bavail * space.f_frsize < bytes;
}
