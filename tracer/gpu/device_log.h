// A ring in host memory that Laggard's kernels append to, and the poller reads. A kernel takes a
// position from a counter of its module's, writes three words, and then the position plus one.
#pragma once

#include <stdint.h>

#include "tracer/gpu/driver.h"

enum {
    DEVICE_LOG_ENTRIES = 32768,
    DEVICE_LOG_WORDS = 3,
};

// Appends %first, %second and %third to the log at %entry, by way of %position and %index.
#define DEVICE_LOG_APPEND_PTX                                                                      \
    "  atom.global.add.u32 %position, [cursor], 1;\n"                                              \
    "  and.b32 %index, %position, 32767;\n"                                                        \
    "  mad.wide.u32 %entry, %index, 32, %entry;\n"                                                 \
    "  st.global.v2.u64 [%entry], {%first, %second};\n"                                            \
    "  st.global.u64 [%entry+16], %third;\n"                                                       \
    "  cvt.u64.u32 %third, %position;\n"                                                           \
    "  add.u64 %third, %third, 1;\n"                                                               \
    "  st.release.sys.global.u64 [%entry+24], %third;\n"

struct device_log {
    struct device_log_entry *entries;
    CUdeviceptr address;
    uint32_t read;
};

// In the current context.
bool device_log_open(struct device_log *log);
// False once the reader has caught up. `missed` gets the number of entries overwritten unread.
bool device_log_next(struct device_log *log, uint64_t words[DEVICE_LOG_WORDS], int32_t *missed);
// For a context that is gone.
void device_log_discard(struct device_log *log);
