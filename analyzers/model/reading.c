#include "analyzers/model/reading.h"

#include "analyzers/model/executions.h"
#include "analyzers/model/matching.h"

enum {
    FIRST_WINDOW = 64
};

struct reading {
    struct job *job;
    size_t window;
    struct executions *streams[]; // by process; NULL once it is exhausted
};

struct reading *reading_open(struct job *job)
{
    unsigned count = job->processes->len;
    struct reading *reading = g_malloc(sizeof *reading + count * sizeof(struct executions *));
    *reading = (struct reading){job, FIRST_WINDOW};
    for (unsigned i = 0; i < count; i++)
        reading->streams[i] = executions_open(job->processes->pdata[i]);
    return reading;
}

struct source_reader *reading_reader(const struct reading *reading, unsigned process)
{
    return reading->streams[process] ? executions_reader(reading->streams[process]) : NULL;
}

// No clock is trusted yet: a process is read until too many of its operations lack partners.
// False if it has no more to give for now.
static bool read_process(struct reading *reading, unsigned index, bool *advanced)
{
    struct process *process = reading->job->processes->pdata[index];
    for (struct op op; process->unmatched < reading->window;) {
        *advanced = true;
        if (executions_next(reading->streams[index], &op)) {
            matching_deliver(reading->job, &op);
            continue;
        }
        if (!reading_reader(reading, index)->caught_up) {
            g_clear_pointer(&reading->streams[index], executions_close);
            process->exhausted = true;
        }
        return false;
    }
    return true;
}

void reading_advance(struct reading *reading)
{
    unsigned count = reading->job->processes->len;
    g_autofree bool *done = g_new0(bool, count);
    for (bool has_more = true; has_more;) {
        bool advanced = has_more = false;
        for (unsigned i = 0; i < count; i++) {
            done[i] = done[i] || !reading->streams[i] || !read_process(reading, i, &advanced);
            has_more |= !done[i];
        }
        if (!advanced && has_more && !matching_close_abandoned(reading->job))
            reading->window *= 2;
    }
    matching_close_abandoned(reading->job);
}

void reading_conclude(struct reading *reading)
{
    for (unsigned i = 0; i < reading->job->processes->len; i++)
        if (reading->streams[i])
            reading_reader(reading, i)->follows = false;
    reading_advance(reading);
    matching_conclude(reading->job);
    g_free(reading);
}

void reading_abandon(struct reading *reading)
{
    for (unsigned i = 0; i < reading->job->processes->len; i++)
        if (reading->streams[i])
            reading_reader(reading, i)->exhausted = true;
    reading_conclude(reading);
}

void reading_run(struct job *job)
{
    reading_conclude(reading_open(job));
}
