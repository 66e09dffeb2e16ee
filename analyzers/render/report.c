#include "analyzers/render/report.h"

const char *report_numbering(const struct job *job)
{
    if (((struct process *)job->processes->pdata[0])->source->dump)
        return "the dumps' names";
    return (const char *[]){"launcher", "communicator", "host, pid and device"}[job->numbering];
}

char *report_start_time(const struct job *job)
{
    const struct process *first = job->processes->pdata[0];
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(first->started / SECOND);
    return g_date_time_format(time, "%Y-%m-%dT%H:%M:%SZ");
}

int64_t report_dropped(const struct process *process)
{
    return process->coverage.lost[LOSS_RING] + process->coverage.lost[LOSS_DISK];
}
