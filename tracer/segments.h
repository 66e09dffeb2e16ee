// One process's segment files: appending, rotation and the limits on disk use.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    SEGMENTS_PER_LIMIT = 8,
    SEGMENTS_TRACKED = 256,
};

struct segments {
    const char *directory;
    const char *stem;
    uint64_t limit;
    uint64_t keep_free;
    unsigned oldest; // segments oldest to next - 1 exist
    unsigned next;
    uint64_t size[SEGMENTS_TRACKED];
    uint64_t total;
    ino_t inode; // of the newest
};

void segments_configure(struct segments *segments, const char *directory, const char *stem);
// Keeps no descriptor open. Returns 0 or an errno.
int segments_append(struct segments *segments, const uint8_t *bytes, size_t size, bool new_segment);
