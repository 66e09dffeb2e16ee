// The two kernels of a payload check. `laggard_scan` adds a buffer's checksum and its counts of
// NaN and infinity to slots; `laggard_publish` moves those to the log, and clears them.
#pragma once

#include <stdint.h>

// The parameter of both. The PTX reads it by offset.
struct scan_job {
    uint64_t address;
    uint64_t slice_bytes; // one row of the grid scans one slice
    uint64_t log;
    uint32_t slot, check, period;
    uint32_t first_key; // a slice's checksum depends on this plus its index,
    uint32_t separate;  // unless each slice has a slot of its own
    uint32_t first_part, parts;
    // Added to a word without its signs, each bias carries into the signs of the elements sought.
    uint32_t signs, nan_bias, nonfinite_bias;
    uint32_t wide; // 1 if only every second word holds an exponent
    uint32_t slices;
};

extern const char scan_ptx[];
