/* C equivalents of the project's PTX kernels. To add one, write it and give it a row. */
#include "tests/standin/cuda/driver.h"
#include "tracer/format/payload.h"
#include "tracer/gpu/scan_kernels.h"

#include <errno.h>
#include <stdatomic.h>

/* Far from every host clock, so that code which confuses them fails. */
#define GPU_CLOCK_OFFSET_NS (987654321 * NS_PER_S)

#define LOG_ENTRIES 32768
#define SLOTS 65536

uint64_t gpu_time_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC) + GPU_CLOCK_OFFSET_NS;
}

static void job_compute(void *const *params, void *globals)
{
    (void)globals;
    const uint64_t *duration_ns = *(const uint64_t **)params[0];
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + *duration_ns;
    struct timespec end = {.tv_sec = end_ns / NS_PER_S, .tv_nsec = end_ns % NS_PER_S};
    while (*duration_ns && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
}

static void log_append(uint64_t log, _Atomic uint32_t *cursor, const uint64_t words[3])
{
    uint32_t number = (*cursor)++;
    _Atomic uint64_t *entry = (_Atomic uint64_t *)log + 4 * (number % LOG_ENTRIES);
    for (int i = 0; i < 3; i++)
        atomic_store_explicit(&entry[i], words[i], memory_order_relaxed);
    atomic_store_explicit(&entry[3], (uint64_t)number + 1, memory_order_release);
}

struct mark_globals {
    _Atomic uint32_t cursor;
    struct mark_run {
        _Atomic uint32_t launch, count;
    } runs[SLOTS];
};

static void laggard_mark(void *const *params, void *globals)
{
    struct mark_globals *state = globals;
    uint32_t launch = *(uint32_t *)params[1];
    struct mark_run *run = &state->runs[*(uint32_t *)params[2]];
    uint32_t is_end = *(uint32_t *)params[3];

    if (!is_end) {
        if (atomic_exchange(&run->launch, launch) != launch)
            run->count = 0;
        run->count++;
    }
    log_append(*(uint64_t *)params[0], &state->cursor,
               (uint64_t[]){gpu_time_ns(), (uint64_t)launch << 32 | is_end, run->count});
}

/* The stand-in gives each function its own variables, and these two share theirs. */
static struct scan_slot {
    uint32_t check, runs;
    uint64_t sum, nans, nonfinite;
} scan_slots[SLOTS];

static uint32_t run_of(const struct scan_job *job)
{
    return (scan_slots[job->slot].check == job->check ? scan_slots[job->slot].runs : 0) + 1;
}

static void scan_slice(const struct scan_job *job, uint32_t slice)
{
    struct scan_slot *slot = &scan_slots[job->slot + (job->separate ? slice : 0)];
    uint64_t key = job->first_key + (job->separate ? 0 : slice);
    const char *bytes = (const char *)job->address + slice * job->slice_bytes;
    for (uint64_t offset = 0; offset < job->slice_bytes; offset += 4) {
        uint32_t word = 0, signs = (offset / 4 & job->wide) == job->wide ? job->signs : 0;
        memcpy(&word, bytes + offset,
               job->slice_bytes - offset < 4 ? job->slice_bytes - offset : 4);
        uint64_t mixed =
            (((key << 44) + offset) * 0x9e3779b97f4a7c15U + word) * 0xff51afd7ed558ccdU;
        slot->sum += mixed ^ mixed >> 32;
        slot->nans += __builtin_popcount(((word & ~signs) + job->nan_bias) & signs);
        slot->nonfinite += __builtin_popcount(((word & ~signs) + job->nonfinite_bias) & signs);
    }
}

static void laggard_scan(void *const *params, void *globals)
{
    (void)globals;
    const struct scan_job *job = params[0];
    for (uint32_t slice = 0; slice < job->slices; slice++)
        if (payload_is_sampled(run_of(job), job->period))
            scan_slice(job, slice);
}

static uint64_t saturated(uint64_t count)
{
    return count < UINT16_MAX ? count : UINT16_MAX;
}

static void laggard_publish(void *const *params, void *cursor)
{
    const struct scan_job *job = params[0];
    uint64_t run = run_of(job);
    scan_slots[job->slot].check = job->check;
    scan_slots[job->slot].runs = run;
    for (uint32_t part = 0; part < job->parts && payload_is_sampled(run, job->period); part++) {
        struct scan_slot *slot = &scan_slots[job->slot + part];
        uint64_t words[] = {
            slot->sum,
            (uint64_t)job->check << 32 | (job->first_part + part) << 16 | (job->slot + part),
            run << 32 | saturated(slot->nonfinite - slot->nans) << 16 | saturated(slot->nans)};
        slot->sum = slot->nans = slot->nonfinite = 0;
        log_append(job->log, cursor, words);
    }
}

const struct kernel ptx_kernels[] = {
    {"job_compute", job_compute, {8}, 0},
    {"laggard_mark", laggard_mark, {8, 4, 4, 4}, sizeof(struct mark_globals)},
    {"laggard_scan", laggard_scan, {sizeof(struct scan_job)}, 0},
    {"laggard_publish", laggard_publish, {sizeof(struct scan_job)}, sizeof(uint32_t)},
    {0},
};
