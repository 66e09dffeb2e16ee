// Did NCCL or the driver report an error that nothing else explains?
#include <inttypes.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/waiting.h"
#include "analyzers/diagnose/words.h"

static const struct error *first_of(const struct process *process)
{
    const struct error *nccl = &process->first_error, *gpu = &process->gpu_error;
    return gpu->time && (!nccl->time || gpu->time < nccl->time) ? gpu : nccl;
}

static bool all_exited_well(const struct job *job)
{
    EACH (struct process, process, job->processes)
        if (process->end.how != END_EXIT || process->end.status != 0)
            return false;
    return true;
}

void diagnose_errors(struct diagnosis *diagnosis)
{
    const struct process *first = NULL;
    int64_t time = INT64_MAX;
    EACH (struct process, process, diagnosis->job->processes) {
        if (first_of(process)->time && job_time(process, first_of(process)->time) < time) {
            first = process;
            time = job_time(process, first_of(process)->time);
        }
    }
    if (!first)
        return;
    const struct error *error = first_of(first);
    g_autofree char *name = error == &first->gpu_error
                                ? g_strdup_printf("error %" PRId64, error->result)
                                : g_strdup(result_name(error->result));
    g_autofree char *sentence =
        g_strdup_printf("%s was the first to get an error: %s, from %s.",
                        words_rank(first->ranks->pdata[0]), name, error->where);
    // The first to see an error need not have caused it, so nobody is blamed.
    if (diagnosis->findings->len > 0 || all_exited_well(diagnosis->job) ||
        (error_is_own_doing(error) && first->coverage.running))
        g_ptr_array_add(diagnosis->notes, g_steal_pointer(&sentence));
    else
        diagnosis_add(diagnosis, CAUSE_NCCL_ERROR, LIKELY, time, "%s", sentence);
}
