#include "analyzers/model/reading.h"

#include "analyzers/model/executions.h"
#include "analyzers/model/matching.h"

enum {
    FIRST_WINDOW = 64
};

void reading_run(struct job *job)
{
    unsigned count = job->processes->len, unread = count;
    g_autofree struct executions **streams = g_new(struct executions *, count);
    for (unsigned i = 0; i < count; i++)
        streams[i] = executions_open(job->processes->pdata[i]);
    // No clock is trusted yet: a process is read until too many of its operations lack partners.
    for (size_t window = FIRST_WINDOW; unread > 0;) {
        bool advanced = false;
        for (unsigned i = 0; i < count; i++) {
            struct process *process = job->processes->pdata[i];
            for (struct op op; !process->exhausted && process->unmatched < window;) {
                advanced = true;
                if (executions_next(streams[i], &op)) {
                    matching_deliver(job, &op);
                } else {
                    executions_close(streams[i]);
                    process->exhausted = true;
                    unread--;
                }
            }
        }
        if (!advanced && !matching_close_abandoned(job))
            window *= 2;
    }
    matching_conclude(job);
}
