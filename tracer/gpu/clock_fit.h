// Puts a GPU's clock on the host's without any GPU work. A kernel starts after it is launched and
// ends before it is seen to have ended; the offset is kept between those bounds.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock_fit {
    bool started;
    int64_t offset; // host minus GPU
    int64_t last_seen;
};

// `launched` is 0 where it is unknown. Returns the offset to add to this kernel's GPU times.
static inline int64_t clock_fit_observe(struct clock_fit *fit, int64_t launched, int64_t gpu_start,
                                        int64_t gpu_end, int64_t seen)
{
    // Creeping up by 50 ppm lets the upper bound follow a GPU clock that runs slow.
    int64_t crept = fit->offset + (seen - fit->last_seen) / 20000;
    int64_t upper = seen - gpu_end;
    fit->offset = fit->started && crept < upper ? crept : upper;
    if (launched && gpu_start + fit->offset < launched)
        fit->offset = launched - gpu_start;
    fit->started = true;
    fit->last_seen = seen;
    return fit->offset;
}
