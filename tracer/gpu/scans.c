#include "tracer/gpu/scans.h"

#include <nccl.h>

#include "tracer/gpu/scan_kernels.h"
#include "tracer/gpu/slots.h"
#include "tracer/journal.h"

#define EAGER_OWNER UINT32_MAX // until its result has been read

enum {
    THREADS = 256,
    BYTES_PER_BLOCK = 16 * THREADS,
    MAX_BLOCKS = 1024,
    MAX_SLICES = 16384,
    // Newer than the oldest nccl.h.
    BFLOAT16 = 9,
    FLOAT8_E4M3 = 10,
    FLOAT8_E5M2 = 11,
};

// In each element of a word: the sign, and the least magnitudes that are not finite, and a NaN.
static const struct float_layout {
    uint32_t signs, least_nonfinite, least_nan;
} float_layouts[] = {
    [ncclFloat16] = {0x80008000, 0x7c007c00, 0x7c017c01},
    [ncclFloat32] = {0x80000000, 0x7f800000, 0x7f800001},
    [ncclFloat64] = {0x80000000, 0x7ff00000, 0x7ff00001},
    [BFLOAT16] = {0x80008000, 0x7f807f80, 0x7f817f81},
    [FLOAT8_E4M3] = {0x80808080, 0x7f7f7f7f, 0x7f7f7f7f},
    [FLOAT8_E5M2] = {0x80808080, 0x7c7c7c7c, 0x7d7d7d7d},
};

static struct slots slots;

void scans_load(struct scans *scans)
{
    CUmodule module;
    if (driver.module_load(&module, scan_ptx) != CUDA_SUCCESS || !device_log_open(&scans->log) ||
        driver.module_function(&scans->scan, module, "laggard_scan") != CUDA_SUCCESS ||
        driver.module_function(&scans->publish, module, "laggard_publish") != CUDA_SUCCESS)
        scans->publish = NULL;
}

static bool launch(CUfunction kernel, unsigned blocks, unsigned rows, unsigned threads,
                   CUstream stream, struct scan_job *job)
{
    return driver.launch(kernel, blocks, rows, 1, threads, 1, 1, 0, stream, (void *[]){job},
                         NULL) == CUDA_SUCCESS;
}

bool scans_place(const struct scans *scans, const struct scan *scan)
{
    unsigned parts = scan->separate ? scan->slices : 1;
    int slot = scans->publish && scan->slices <= MAX_SLICES
                   ? slots_claim(&slots, parts, scan->capture ?: EAGER_OWNER)
                   : -1;
    if (slot < 0)
        return false;
    const struct float_layout *layout = &float_layouts[scan->datatype];
    struct scan_job job = {.address = (uintptr_t)scan->buffer,
                           .slice_bytes = scan->slice_bytes,
                           .log = scans->log.address,
                           .slot = slot,
                           .check = scan->check,
                           .period = scan->period,
                           .first_key = scan->first_key,
                           .separate = scan->separate,
                           .first_part = scan->first_part,
                           .parts = parts,
                           .slices = scan->slices,
                           .signs = layout->signs,
                           .nan_bias = layout->signs - layout->least_nan,
                           .nonfinite_bias = layout->signs - layout->least_nonfinite,
                           .wide = scan->datatype == ncclFloat64};
    uint64_t wanted = scan->slice_bytes / BYTES_PER_BLOCK, allowed = MAX_BLOCKS / scan->slices;
    unsigned blocks = (wanted < allowed ? wanted : allowed) ?: 1;
    return launch(scans->scan, blocks, scan->slices, THREADS, scan->stream, &job) &&
           launch(scans->publish, 1, 1, parts < THREADS ? parts : THREADS, scan->stream, &job);
}

void scans_poll(struct scans *scans)
{
    uint64_t words[DEVICE_LOG_WORDS];
    int32_t missed;
    for (unsigned budget = scans->publish ? DEVICE_LOG_ENTRIES : 0;
         budget > 0 && device_log_next(&scans->log, words, &missed); budget--) {
        journal_count_loss(LOSS_CHECKS, missed);
        JOURNAL_EVENT(checksum, .check = words[1] >> 32, .run = words[2] >> 32,
                      .part = (uint16_t)(words[1] >> 16), .sum = (int64_t)words[0],
                      .nans = (uint16_t)words[2], .infinities = (uint16_t)(words[2] >> 16));
        uint32_t eager = EAGER_OWNER;
        atomic_compare_exchange_strong(&slots.owners[(uint16_t)words[1]], &eager, 0);
    }
}

void scans_release_capture(uint32_t capture)
{
    slots_release(&slots, capture);
}

void scans_discard(struct scans *scans)
{
    device_log_discard(&scans->log);
    *scans = (struct scans){0};
}
