// What did the trace not see?

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/waiting.h"
#include "analyzers/diagnose/words.h"

static bool lacks_tail(const struct process *process)
{
    return process->coverage.complete_until != FOREVER;
}

static bool is_running(const struct process *process)
{
    return process->coverage.running;
}

static bool lacks_head(const struct process *process)
{
    return process->coverage.head_missing;
}

static bool lost_records(const struct process *process)
{
    const struct coverage *coverage = &process->coverage;
    return coverage->frames_missing || coverage->lost[LOSS_RING] || coverage->lost[LOSS_DISK];
}

static bool has_untracked(const struct process *process)
{
    return process->untracked_calls || process->coverage.lost[LOSS_DEFINITIONS];
}

static bool is_static(const struct process *process)
{
    return process->has_kernels && process->members->len == 0;
}

static bool has_unexplained_kernels(const struct process *process)
{
    return process->unexplained_kernels && !is_static(process) && !lost_records(process) &&
           !lacks_head(process);
}

static bool lacks_spool(const struct process *process)
{
    return !process->spooled && !lacks_head(process);
}

static bool clock_is(const struct process *process, enum gpu_clock clock)
{
    return process->gpu_clock.time && process->gpu_clock.clock == clock;
}

static bool lacks_driver(const struct process *process)
{
    return process->gpu_clock.reason == REASON_NO_DRIVER;
}

static bool has_gpu_off(const struct process *process)
{
    return clock_is(process, GPU_CLOCK_NONE) && !lacks_driver(process);
}

static bool saw_no_kernel(const struct process *process)
{
    return process->gpu_clock.clock != GPU_CLOCK_NONE && !process->has_kernels;
}

static bool lacks_cupti(const struct process *process)
{
    return process->gpu_clock.reason == REASON_NO_CUPTI;
}

static bool yielded_cupti(const struct process *process)
{
    return process->gpu_clock.reason == REASON_CUPTI_TAKEN;
}

static bool has_untimed_marks(const struct process *process)
{
    return clock_is(process, GPU_CLOCK_PROGRESS);
}

static bool lost_gpu_times(const struct process *process)
{
    return process->coverage.lost[LOSS_GPU_TIMES];
}

static bool is_creating(const struct process *process)
{
    return process->creating_since && process->end.how;
}

static bool was_dumped_midway(const struct process *process)
{
    EACH (struct rank, rank, process->ranks)
        if (process->source->dump && rank->pending->len > 0)
            return true;
    return false;
}

static const struct {
    bool (*applies)(const struct process *);
    bool leaves_doubt;
    const char *note;
} blind_spots[] = {
    {lacks_tail, false,
     "the trace has no end. The job is running on another host, or its spool was lost or not "
     "collected. Nobody is blamed for what is missing."},
    {is_static, true,
     "NCCL is linked statically or hidden, so only its kernels were recorded. Communicators, "
     "arguments and matching are blind, and no rank can be blamed."},
    {is_creating, true, "the trace ends inside the creation of a communicator."},
    {was_dumped_midway, true, "the dump was taken with operations unfinished."},
    {is_running, false, "still running."},
    {lacks_head, false, "the start of the trace is gone, as after rotation."},
    {lost_records, false, "records were lost. Nobody is blamed for what is missing."},
    {has_untracked, false, "some communicators or graphs could not be followed."},
    {has_unexplained_kernels, false, "NCCL kernels ran that no recorded call explains."},
    {lacks_spool, false, "there was no spool, so a kill could lose the last 250 ms."},
    {lacks_driver, false,
     "no CUDA driver was loaded, so there are no GPU times or progress marks."},
    {has_gpu_off, false, "LAGGARD_GPU=off, so there are no GPU times or progress marks."},
    {saw_no_kernel, false, "no NCCL kernel was seen, so there are no GPU times."},
    {lacks_cupti, false, "no CUPTI was loaded, so marks stand in for it."},
    {yielded_cupti, false, "CUPTI went to another tool, so marks stand in for it."},
    {has_untimed_marks, false,
     "with CUDA_DEVICE_MAX_CONNECTIONS=1, marks outside graphs give progress but no times, since "
     "timing would cost the job its overlap. LAGGARD_GPU=marks times them anyway."},
    {lost_gpu_times, false, "some kernels could not be timed."},
};

// A job that was stopped as a whole is no mystery; one that ended raggedly, with no finding, is.
static void note_bad_ends(struct diagnosis *diagnosis)
{
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    int64_t first = INT64_MAX, last = INT64_MIN;
    unsigned whole = 0;
    EACH (struct process, process, diagnosis->job->processes) {
        whole += lacks_tail(process) ? 0 : process->ranks->len;
        if (process->end.how == END_VANISHED || process->end.status != 0) {
            g_ptr_array_extend(ranks, process->ranks, NULL, NULL);
            first = MIN(first, job_time(process, process->end.time));
            last = MAX(last, job_time(process, process->end.time));
        }
    }
    // Had a rank whose end is lost failed, those with ends would have waited for it.
    diagnosis->evidence_is_thin |= whole == 0;
    if (ranks->len == 0 || diagnosis->findings->len > 0)
        return;
    bool together = ranks->len == whole && last - first < stall_threshold(diagnosis->job);
    diagnosis->evidence_is_thin |= !together;
    ADD_LINE(diagnosis->notes, "%s: killed, or exited with a failure%s.", words_ranks(ranks),
             together ? ", all at once, as when a job is cancelled"
                      : "; nothing in NCCL's calls says why");
}

void diagnose_blind_spots(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    // A profile's own notes say why its ranks were not matched.
    const struct source *source = ((struct process *)job->processes->pdata[0])->source;
    const struct profile *profile = source->profile;
    diagnosis->evidence_is_thin |= profile && !profile->set->matched;
    if (!profile && job->expected_ranks > (int)job->ranks->len) {
        diagnosis->evidence_is_thin = true;
        ADD_LINE(diagnosis->notes,
                 "Only %u of %d ranks have a trace here. The others are unknown, not guilty%s.",
                 job->ranks->len, job->expected_ranks,
                 source->dump
                     ? ""
                     : ": every rank must run under Laggard, and its files must be gathered");
    }
    for (unsigned i = 0; i < G_N_ELEMENTS(blind_spots); i++) {
        g_autoptr(GPtrArray) ranks = g_ptr_array_new();
        EACH (struct rank, rank, job->ranks)
            if (blind_spots[i].applies(rank->process))
                g_ptr_array_add(ranks, rank);
        if (ranks->len == 0)
            continue;
        diagnosis->evidence_is_thin |= blind_spots[i].leaves_doubt;
        ADD_LINE(diagnosis->notes, "%s: %s", words_ranks(ranks), blind_spots[i].note);
    }
    note_bad_ends(diagnosis);
    if (job->channels->len == 0 && !diagnosis->evidence_is_thin) {
        diagnosis->evidence_is_thin = true;
        ADD_LINE(diagnosis->notes, "The trace holds no collective, send or receive.");
    }
}
