#include "tracer/gpu/event_marks.h"

#include <stdlib.h>

#include "tracer/journal.h"

enum {
    MAX_MARKS = 4096,
    MAX_BUSY_STREAMS = 64,
};

struct event_mark {
    struct event_mark *next;
    CUevent begin, end;
    CUstream stream;
    int64_t launch;
    int64_t launched;
    bool timed;
    bool seen_running;
};

static void push(struct event_marks *marks, struct event_mark **list, struct event_mark *mark)
{
    pthread_mutex_lock(&marks->lock);
    mark->next = *list;
    *list = mark;
    pthread_mutex_unlock(&marks->lock);
}

static struct event_mark *take_spare(struct event_marks *marks, bool timed)
{
    pthread_mutex_lock(&marks->lock);
    struct event_mark *mark = marks->spare[timed];
    if (mark)
        marks->spare[timed] = mark->next;
    bool may_grow = !mark && marks->count < MAX_MARKS;
    marks->count += may_grow;
    pthread_mutex_unlock(&marks->lock);
    return may_grow ? calloc(1, sizeof *mark) : mark;
}

static bool have_event(CUevent *event, bool timed)
{
    return *event || driver.event_create(event, timed ? CU_EVENT_DEFAULT
                                                      : CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS;
}

struct event_mark *event_marks_begin(struct event_marks *marks, CUstream stream, bool timed)
{
    struct event_mark *mark = take_spare(marks, timed);
    if (!mark)
        return NULL;
    *mark = (struct event_mark){.begin = mark->begin,
                                .end = mark->end,
                                .stream = stream,
                                .launched = timed ? clock_nanos() : 0,
                                .timed = timed};
    if (have_event(&mark->begin, timed) && have_event(&mark->end, timed) &&
        driver.event_record(mark->begin, stream) == CUDA_SUCCESS)
        return mark;
    push(marks, &marks->spare[timed], mark);
    return NULL;
}

void event_marks_end(struct event_marks *marks, struct event_mark *mark, int64_t launch)
{
    mark->launch = launch;
    bool placed = launch && driver.event_record(mark->end, mark->stream) == CUDA_SUCCESS;
    push(marks, placed ? &marks->placed : &marks->spare[mark->timed], mark);
}

static void collect_placed(struct event_marks *marks)
{
    pthread_mutex_lock(&marks->lock);
    struct event_mark *placed = marks->placed;
    marks->placed = NULL;
    pthread_mutex_unlock(&marks->lock);

    struct event_mark **tail = &marks->pending;
    while (*tail)
        tail = &(*tail)->next;
    // Inserting each at the old tail reverses them into launch order.
    while (placed) {
        struct event_mark *mark = placed;
        placed = mark->next;
        mark->next = *tail;
        *tail = mark;
    }
}

static bool nanos_between(CUevent from, CUevent to, int64_t *nanos)
{
    float milliseconds;
    if (driver.event_elapsed(&milliseconds, from, to) != CUDA_SUCCESS)
        return false;
    *nanos = (int64_t)((double)milliseconds * MILLISECOND);
    return true;
}

static void record_finished(struct event_marks *marks, struct event_mark *mark)
{
    int64_t since_origin = 0, duration;
    if (!mark->timed || !nanos_between(mark->begin, mark->end, &duration) ||
        (marks->origin && !nanos_between(marks->origin, mark->begin, &since_origin))) {
        JOURNAL_EVENT(kernel, .clock = GPU_CLOCK_PROGRESS, .launch = mark->launch);
        return;
    }
    int64_t start = marks->origin_time + since_origin;
    // Elapsed times are floats, which blur as the origin ages.
    if (!marks->origin || since_origin > SECOND) {
        CUevent old_origin = marks->origin;
        marks->origin = mark->begin;
        marks->origin_time = start;
        mark->begin = old_origin;
    }
    start += clock_fit_observe(&marks->fit, mark->launched, start, start + duration, clock_nanos());
    JOURNAL_EVENT(kernel, .clock = GPU_CLOCK_MARKS, .launch = mark->launch, .start = start,
                  .end = start + duration);
}

// True if the kernel has finished.
static bool examine(struct event_marks *marks, struct event_mark *mark)
{
    CUresult state = driver.event_query(mark->end);
    if (state == CUDA_SUCCESS) {
        record_finished(marks, mark);
        return true;
    }
    if (state != CUDA_ERROR_NOT_READY) {
        marks->failed = true;
        JOURNAL_EVENT(gpu_error, .device = driver_current_device(), .result = state);
    } else if (!mark->seen_running && driver.event_query(mark->begin) == CUDA_SUCCESS) {
        mark->seen_running = true;
        JOURNAL_EVENT(running, .launch = mark->launch);
    }
    return false;
}

void event_marks_poll(struct event_marks *marks)
{
    collect_placed(marks);
    // Behind an unfinished kernel, nothing on its stream needs asking.
    CUstream busy[MAX_BUSY_STREAMS];
    unsigned busy_count = 0;
    for (struct event_mark **link = &marks->pending; *link && !marks->failed;) {
        struct event_mark *mark = *link;
        unsigned i = 0;
        while (i < busy_count && busy[i] != mark->stream)
            i++;
        if (i == busy_count && examine(marks, mark)) {
            *link = mark->next;
            push(marks, &marks->spare[mark->timed], mark);
            continue;
        }
        if (i == busy_count && busy_count < MAX_BUSY_STREAMS)
            busy[busy_count++] = mark->stream;
        link = &mark->next;
    }
}

void event_marks_discard(struct event_marks *marks)
{
    struct event_mark *lists[] = {marks->spare[0], marks->spare[1], marks->placed, marks->pending};
    for (unsigned i = 0; i < sizeof lists / sizeof *lists; i++) {
        while (lists[i]) {
            struct event_mark *mark = lists[i];
            lists[i] = mark->next;
            free(mark);
        }
    }
    *marks = (struct event_marks){0};
}
