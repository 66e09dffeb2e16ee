#include "tracer/gpu/graph_marks.h"

#include <string.h>
#include <sys/mman.h>

#include "tracer/journal.h"

enum {
    LOG_ENTRIES = 32768,
    SLOTS = 65536,
};

struct graph_log_entry {
    _Atomic uint64_t time;
    _Atomic uint64_t launch_and_end;
    _Atomic uint64_t run;
    _Atomic uint64_t serial; // written last, and one more than the entry's position
};

#define LOG_BYTES (LOG_ENTRIES * sizeof(struct graph_log_entry))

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
    "  .reg .u64 %now, %at, %entry, %word;\n"
    "  mov.u64 %now, %globaltimer;\n"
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
    "  atom.global.add.u32 %position, [cursor], 1;\n"
    "  and.b32 %index, %position, 32767;\n"
    "  mad.wide.u32 %entry, %index, 32, %entry;\n"
    "  mov.b64 %word, {%is_end, %launch};\n"
    "  st.global.v2.u64 [%entry], {%now, %word};\n"
    "  cvt.u64.u32 %word, %run;\n"
    "  st.global.u64 [%entry+16], %word;\n"
    "  cvt.u64.u32 %word, %position;\n"
    "  add.u64 %word, %word, 1;\n"
    "  st.release.sys.global.u64 [%entry+24], %word;\n"
    "  ret;\n"
    "}\n";

static _Atomic uint32_t slot_owner[SLOTS];
static atomic_uint next_slot;

void graph_marks_load(struct graph_marks *marks)
{
    // Laggard's own mapping, which stays readable whatever becomes of the context.
    void *log = mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (log == MAP_FAILED)
        return;
    madvise(log, LOG_BYTES, MADV_DONTFORK);
    marks->log = log;
    CUmodule module;
    if (driver.module_load(&module, mark_ptx) != CUDA_SUCCESS ||
        driver.host_register(log, LOG_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP) != CUDA_SUCCESS ||
        driver.host_pointer(&marks->device_log, log, 0) != CUDA_SUCCESS ||
        driver.module_function(&marks->kernel, module, GRAPH_MARK_KERNEL) != CUDA_SUCCESS)
        marks->kernel = NULL;
}

int graph_marks_claim_slot(uint32_t capture)
{
    // In rotation, since a destroyed graph's last replay may still be running.
    for (unsigned attempt = 0; attempt < SLOTS; attempt++) {
        unsigned slot = next_slot++ % SLOTS;
        uint32_t unowned = 0;
        if (atomic_compare_exchange_strong(&slot_owner[slot], &unowned, capture))
            return (int)slot;
    }
    return -1;
}

void graph_marks_release_slots(uint32_t capture)
{
    unsigned used = next_slot < SLOTS ? next_slot : SLOTS;
    for (unsigned slot = 0; slot < used; slot++)
        if (atomic_load_explicit(&slot_owner[slot], memory_order_relaxed) == capture)
            slot_owner[slot] = 0;
}

bool graph_marks_place(const struct graph_marks *marks, CUstream stream, uint32_t launch,
                       uint32_t slot, uint32_t is_end)
{
    CUdeviceptr log = marks->device_log;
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
    struct graph_log_entry *entry = &marks->log[marks->read % LOG_ENTRIES];
    uint32_t serial = entry->serial;
    int32_t ahead = (int32_t)(serial - 1 - marks->read);
    if (ahead < 0)
        return false;
    int64_t time = (int64_t)entry->time;
    uint64_t launch_and_end = entry->launch_and_end;
    uint32_t launch = launch_and_end >> 32, run = entry->run;
    if (ahead > 0) { // overtaken
        journal_count_loss(LOSS_GPU_TIMES, ahead / 2);
        marks->read += ahead;
        marks->open_count = 0;
        return true;
    }
    marks->read++;
    if (launch_and_end & 1)
        close_mark(marks, launch, run, time);
    else if (marks->open_count < GRAPH_MARKS_OPEN)
        marks->open[marks->open_count++] = (struct open_mark){launch, run, time, false};
    return true;
}

void graph_marks_poll(struct graph_marks *marks)
{
    if (!marks->kernel)
        return;
    for (unsigned budget = LOG_ENTRIES; budget > 0 && read_entry(marks);)
        budget--;
    for (struct open_mark *open = marks->open; open < marks->open + marks->open_count; open++) {
        if (!open->reported)
            JOURNAL_EVENT(running, .launch = open->launch, .run = open->run);
        open->reported = true;
    }
}

void graph_marks_discard(struct graph_marks *marks)
{
    if (marks->log)
        munmap(marks->log, LOG_BYTES);
    memset(marks, 0, sizeof *marks);
}
