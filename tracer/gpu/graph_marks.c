#include "tracer/gpu/graph_marks.h"

#include <string.h>

#include "tracer/gpu/slots.h"
#include "tracer/journal.h"

// A slot holds the launch that owns it and its count of runs, so a new owner starts from zero.
static const char mark_ptx[] =
    ".version 7.0\n"
    ".target sm_70\n"
    ".address_size 64\n"
    ".global .u32 cursor;\n"
    ".global .align 8 .u32 runs[131072];\n"
    ".visible .entry " GRAPH_MARK_KERNEL "(.param .u64 log, .param .u32 launch,\n"
    "                                      .param .u32 slot, .param .u32 is_end)\n"
    "{\n"
    "  .reg .pred %reused;\n"
    "  .reg .u32 %launch, %slot, %is_end, %owner, %run, %position, %index;\n"
    "  .reg .u64 %at, %entry, %first, %second, %third;\n"
    "  mov.u64 %first, %globaltimer;\n"
    "  ld.param.u64 %entry, [log];\n"
    "  ld.param.u32 %launch, [launch];\n"
    "  ld.param.u32 %slot, [slot];\n"
    "  ld.param.u32 %is_end, [is_end];\n"
    "  mov.u64 %at, runs;\n"
    "  mad.wide.u32 %at, %slot, 8, %at;\n"
    "  ld.global.v2.u32 {%owner, %run}, [%at];\n"
    "  setp.ne.u32 %reused, %owner, %launch;\n"
    "  selp.u32 %run, 0, %run, %reused;\n"
    "  add.u32 %run, %run, 1;\n"
    "  sub.u32 %run, %run, %is_end;\n"
    "  st.global.v2.u32 [%at], {%launch, %run};\n"
    "  mov.b64 %second, {%is_end, %launch};\n"
    "  cvt.u64.u32 %third, %run;\n" DEVICE_LOG_APPEND_PTX "  ret;\n"
    "}\n";

static struct slots slots;

void graph_marks_load(struct graph_marks *marks)
{
    CUmodule module;
    if (driver.module_load(&module, mark_ptx) != CUDA_SUCCESS || !device_log_open(&marks->log) ||
        driver.module_function(&marks->kernel, module, GRAPH_MARK_KERNEL) != CUDA_SUCCESS)
        marks->kernel = NULL;
}

int graph_marks_claim_slot(uint32_t capture)
{
    return slots_claim(&slots, 1, capture);
}

void graph_marks_release_slots(uint32_t capture)
{
    slots_release(&slots, capture);
}

bool graph_marks_place(const struct graph_marks *marks, CUstream stream, uint32_t launch,
                       uint32_t slot, uint32_t is_end)
{
    CUdeviceptr log = marks->log.address;
    void *parameters[] = {&log, &launch, &slot, &is_end};
    return driver.launch(marks->kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL) ==
           CUDA_SUCCESS;
}

static void close_mark(struct graph_marks *marks, uint32_t launch, uint32_t run, int64_t end)
{
    for (struct open_mark *open = marks->open; open < marks->open + marks->open_count; open++) {
        if (open->launch != launch || open->run != run)
            continue;
        int64_t offset = clock_fit_observe(&marks->fit, 0, open->start, end, clock_nanos());
        JOURNAL_EVENT(kernel, .clock = GPU_CLOCK_MARKS, .launch = launch, .run = run,
                      .start = open->start + offset, .end = end + offset);
        *open = marks->open[--marks->open_count];
        return;
    }
    JOURNAL_EVENT(kernel, .clock = GPU_CLOCK_PROGRESS, .launch = launch, .run = run);
}

// False once the reader has caught up.
static bool read_entry(struct graph_marks *marks)
{
    uint64_t words[DEVICE_LOG_WORDS];
    int32_t missed;
    if (!device_log_next(&marks->log, words, &missed))
        return false;
    if (missed) {
        journal_count_loss(LOSS_GPU_TIMES, missed / 2);
        marks->open_count = 0;
    }
    int64_t time = (int64_t)words[0];
    uint32_t launch = words[1] >> 32, run = words[2];
    if (words[1] & 1)
        close_mark(marks, launch, run, time);
    else if (marks->open_count < GRAPH_MARKS_OPEN)
        marks->open[marks->open_count++] = (struct open_mark){launch, run, time, false};
    return true;
}

void graph_marks_poll(struct graph_marks *marks)
{
    if (!marks->kernel)
        return;
    for (unsigned budget = DEVICE_LOG_ENTRIES; budget > 0 && read_entry(marks);)
        budget--;
    for (struct open_mark *open = marks->open; open < marks->open + marks->open_count; open++) {
        if (!open->reported)
            JOURNAL_EVENT(running, .launch = open->launch, .run = open->run);
        open->reported = true;
    }
}

void graph_marks_discard(struct graph_marks *marks)
{
    device_log_discard(&marks->log);
    memset(marks, 0, sizeof *marks);
}
