#include "analyzers/model/snapshots.h"

#include <string.h>

#include "analyzers/model/code.h"

// Well past what the library writes.
enum {
    MAX_TASKS = 8192,
    MAX_PYTHON_LINES = 256,
};

struct python_line *python_line_new(const struct record *record, int64_t number)
{
    g_autofree char *text = record_dup_text(record);
    size_t size = strlen(text) + 1;
    struct python_line *line = g_malloc(sizeof *line + size);
    char *tab = strchrnul(memcpy(line->function, text, size), '\t');
    line->number = number;
    line->file = *tab ? tab + 1 : tab;
    *tab = '\0';
    return line;
}

static void free_task(struct task *task)
{
    g_strfreev(task->parts);
    g_ptr_array_unref(task->python);
    g_free(task);
}

static void open_snapshot(struct snapshots *snapshots, const struct record_snapshot *record)
{
    struct snapshot *snapshot = record->signal ? &snapshots->fatal : &snapshots->stall;
    g_clear_pointer(&snapshot->tasks, g_ptr_array_unref);
    *snapshot =
        (struct snapshot){*record, g_ptr_array_new_with_free_func((GDestroyNotify)free_task)};
    snapshots->open = snapshot;
}

static void add_task(struct snapshot *snapshot, const struct record *record)
{
    g_autofree char *text = record_dup_text(record);
    struct task *task = g_new(struct task, 1);
    *task = (struct task){record->task, g_strsplit(text, "\t", TASK_PART_COUNT),
                          g_ptr_array_new_with_free_func(g_free)};
    if (g_strv_length(task->parts) == TASK_PART_COUNT && snapshot->tasks->len < MAX_TASKS)
        g_ptr_array_add(snapshot->tasks, task);
    else
        free_task(task);
}

static void add_line(struct snapshot *snapshot, const struct record *record)
{
    GPtrArray *tasks = snapshot->tasks;
    struct task *task = tasks->len ? tasks->pdata[tasks->len - 1] : NULL;
    if (task && task->record.tid == record->task_line.tid && task->python->len < MAX_PYTHON_LINES)
        g_ptr_array_add(task->python, python_line_new(record, record->task_line.line));
}

void snapshots_define_function(struct snapshots *snapshots, const struct record_function *function)
{
    if ((uint64_t)function->id < sizeof snapshots->operations)
        snapshots->operations[function->id] = function->operation;
}

// A watchdog's abort, and the calls and kernels that it ends, leave the stuck thread where it was.
static bool call_is_progress(struct snapshots *snapshots, const struct record_call *call)
{
    enum operation operation = (uint64_t)call->function < sizeof snapshots->operations
                                   ? snapshots->operations[call->function]
                                   : OPERATION_OTHER;
    if (operation == OPERATION_GROUP_START) {
        snapshots->idle_call = call->id;
        return false;
    }
    if (operation == OPERATION_ABORT || operation == OPERATION_REVOKE)
        snapshots->is_giving_up = true;
    else if (operation_is_matched(operation) || operation == OPERATION_CREATE)
        snapshots->is_giving_up = false;
    return true;
}

static bool is_progress(struct snapshots *snapshots, const struct record *record)
{
    switch (record->type) {
    case RECORD_CALL:
    case RECORD_CAPTURED_CALL:
        return call_is_progress(snapshots, &record->call);
    case RECORD_REPLAY:
        snapshots->is_giving_up = false;
        return true;
    case RECORD_RETURN:
        return record->result.id != snapshots->idle_call;
    default:
        return record->type == RECORD_LAUNCH || record->type == RECORD_KERNEL;
    }
}

void snapshots_observe(struct snapshots *snapshots, const struct record *record)
{
    struct snapshot *open = snapshots->open;
    if (record->type == RECORD_SNAPSHOT)
        open_snapshot(snapshots, &record->snapshot);
    else if (record->type == RECORD_TASK && open &&
             (record->task.roles || snapshots->keeps_every_task))
        add_task(open, record);
    else if (record->type == RECORD_TASK_LINE && open)
        add_line(open, record);
    else if (is_progress(snapshots, record) && !snapshots->is_giving_up)
        snapshots->last_progress = MAX(snapshots->last_progress, record->time);
}

void snapshots_clear(struct snapshots *snapshots)
{
    g_clear_pointer(&snapshots->stall.tasks, g_ptr_array_unref);
    g_clear_pointer(&snapshots->fatal.tasks, g_ptr_array_unref);
}

const struct snapshot *snapshots_last(const struct snapshots *snapshots)
{
    if (snapshots->fatal.tasks && snapshots->fatal.tasks->len)
        return &snapshots->fatal;
    return snapshots->stall.tasks && snapshots->stall.tasks->len ? &snapshots->stall : NULL;
}

bool snapshot_is_current(const struct snapshot *snapshot, const struct process *process)
{
    // Other threads may get in a few more calls while a signal is being recorded.
    return snapshot->record.signal ||
           snapshot->record.time >
               MAX(process->code->snapshots.last_progress, process->coverage.last_loss);
}

const struct task *snapshot_task(const struct snapshot *snapshot, enum task_role role)
{
    EACH (struct task, task, snapshot->tasks)
        if (task->record.roles & role)
            return task;
    return NULL;
}
