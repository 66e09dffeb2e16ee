/* Groups. Work is collected per communicator, and starts when the outermost group ends. */
#include "tests/standin/nccl/library.h"

#include <unistd.h>

struct batch {
    struct batch *next;
    ncclComm_t comm;
    struct task *tasks;
    CUstream stream;
    struct plan plan;
    pthread_t thread;
    ncclResult_t result;
};

static _Thread_local struct {
    unsigned depth;
    ncclResult_t error;
    struct batch *batches;
} group;

static struct batch *batch_for(ncclComm_t comm)
{
    struct batch **link = &group.batches;
    while (*link && (*link)->comm != comm)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(sizeof **link);
        (*link)->comm = comm;
        (*link)->plan.endpoint = comm->endpoint;
    }
    return *link;
}

static void free_batches(struct batch *batch)
{
    for (struct batch *next; batch; batch = next) {
        next = batch->next;
        for (struct task *task = batch->tasks, *later; task; task = later) {
            later = task->next;
            free(task);
        }
        free(batch);
    }
}

/* With one rank, a collective is a copy. */
static ncclResult_t copy_collectives(struct batch *batch)
{
    struct plan *plan = &batch->plan;
    ncclResult_t result = ncclSuccess;
    size_t kept = 0;
    for (size_t i = 0; i < plan->count && !result; i++) {
        struct operation operation = plan->operations[i];
        if (operation.kind >= SEND)
            plan->operations[kept++] = operation;
        else
            result = device_copy(batch->comm, batch->stream, operation.output, operation.input,
                                 operation_input_bytes(&operation, 1));
    }
    plan->count = kept;
    return result;
}

static void *run_batch(void *argument)
{
    struct batch *batch = argument;
    for (const struct task *task = batch->tasks; task && !batch->result; task = task->next)
        batch->result = task->run(task);
    if (!batch->result && batch->plan.endpoint->size == 1)
        batch->result = copy_collectives(batch);
    if (!batch->result && batch->plan.count)
        batch->result = device_launch(batch->comm, batch->stream, &batch->plan);
    return NULL;
}

/* Batches that wait for other ranks may be waiting for each other. */
static bool needs_thread(const struct batch *batch, bool alone)
{
    return !alone && (batch->tasks || !device_is_present());
}

static ncclResult_t run_batches(struct batch *batches, bool alone)
{
    for (struct batch *batch = batches; batch; batch = batch->next) {
        if (needs_thread(batch, alone))
            batch->thread = spawn(run_batch, batch);
        else
            run_batch(batch);
    }
    ncclResult_t result = ncclSuccess;
    for (struct batch *batch = batches; batch; batch = batch->next) {
        if (needs_thread(batch, alone))
            pthread_join(batch->thread, NULL);
        if (!result)
            result = batch->result;
    }
    return result;
}

static void *run_in_background(void *argument)
{
    struct batch *batches = argument;
    run_batches(batches, !batches->next);
    for (struct batch *batch = batches; batch; batch = batch->next)
        batch->comm->state = batch->result;
    free_batches(batches);
    return NULL;
}

enum ending {
    IMPLICIT,
    EXPLICIT,
    SIMULATED,
};

static ncclResult_t end_group(enum ending ending)
{
    if (!group.depth)
        return library_fail(ncclInvalidUsage, "not in a group");
    if (--group.depth)
        return ncclSuccess;
    struct batch *batches = group.batches;
    ncclResult_t result = group.error;
    group.batches = NULL;
    group.error = ncclSuccess;

    if (batches && !result && ending != SIMULATED) {
        if (!batches->comm->blocking) {
            for (struct batch *batch = batches; batch; batch = batch->next)
                batch->comm->state = ncclInProgress;
            pthread_detach(spawn(run_in_background, batches));
            return ncclInProgress;
        }
        result = run_batches(batches, ending == IMPLICIT);
    }
    free_batches(batches);
    return result;
}

ncclResult_t group_fail(ncclResult_t error)
{
    if (group.depth)
        group.error = error;
    return error;
}

ncclResult_t group_add_operation(ncclComm_t comm, CUstream stream, const struct operation *added)
{
    while (library_trouble == TROUBLE_STUCK_CALL)
        pause();
    struct batch *batch = batch_for(comm);
    if (batch->plan.count == MAX_GROUPED_OPERATIONS)
        return group_fail(library_fail(ncclInternalError, "too many operations for the stand-in"));
    if (!batch->plan.count)
        batch->stream = stream;
    if (added->count)
        batch->plan.operations[batch->plan.count++] = *added;
    group.depth++;
    return end_group(IMPLICIT);
}

ncclResult_t group_add_task(const struct task *task)
{
    struct task **link = &batch_for(task->comm)->tasks;
    while (*link)
        link = &(*link)->next;
    *link = duplicate(task, sizeof *task);
    group.depth++;
    return end_group(IMPLICIT);
}

void group_start(void)
{
    group.depth++;
}

ncclResult_t group_end(void)
{
    return end_group(EXPLICIT);
}

ncclResult_t ncclGroupStart(void)
{
    group_start();
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    return group_end();
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *info)
{
    if (info)
        info->estimatedTime = 1;
    return end_group(SIMULATED);
}
