// What were the failed ranks' threads doing?
#include <signal.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/frames.h"
#include "analyzers/diagnose/words.h"

enum {
    PROCESSES_SHOWN = 2 // for each finding
};

// The function that was called in libc says more than the ones inside it.
static void drop_inside_of_libc(GPtrArray *frames)
{
    unsigned count = 0;
    while (count < frames->len && ((struct frame *)frames->pdata[count])->layer == LAYER_LIBC)
        count++;
    if (count > 1 && count < frames->len)
        g_ptr_array_remove_range(frames, 0, count - 1);
}

// Where the thread is, then enough of each layer to see how the job got there.
static void add_stack(struct finding *finding, const char *label, GPtrArray *frames)
{
    static const unsigned quotas[LAYER_COUNT] = {
        [LAYER_JOB] = 4, [LAYER_LIBRARY] = 3, [LAYER_PLUMBING] = 1};
    g_autoptr(GString) phrase = g_string_new("");
    drop_inside_of_libc(frames);
    frames_append(phrase, frames, quotas, true);
    if (phrase->len)
        ADD_LINE(finding->evidence, "  %s: %s", label, phrase->str);
}

static bool is_crash(int64_t number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

static void choose(GPtrArray *chosen, const struct task *task)
{
    if (task && !g_ptr_array_find(chosen, task, NULL))
        g_ptr_array_add(chosen, (void *)task);
}

static GPtrArray *choose_tasks(const struct snapshot *snapshot)
{
    GPtrArray *chosen = g_ptr_array_new();
    const struct task *caller = snapshot_task(snapshot, ROLE_CALLED_LAST);
    const struct task *main_task = snapshot_task(snapshot, ROLE_MAIN);
    if (is_crash(snapshot->record.signal))
        choose(chosen, snapshot_task(snapshot, ROLE_SIGNALLED));
    choose(chosen, caller);
    // A helper such as PyTorch's autograd thread idles when the main thread is the one astray.
    if (main_task &&
        (!caller || main_task->python->len || main_task->record.roles & ROLE_CALLS_NCCL))
        choose(chosen, main_task);
    choose(chosen, snapshot_task(snapshot, ROLE_HOLDS_GIL));
    return chosen;
}

static bool add_snapshot(struct finding *finding, const struct rank *rank)
{
    const struct code *code = rank->process->code;
    const struct snapshot *snapshot = snapshots_last(&code->snapshots);
    if (!snapshot || !snapshot_is_current(snapshot, rank->process))
        return false;
    g_autoptr(GPtrArray) tasks = choose_tasks(snapshot);
    EACH (struct task, task, tasks) {
        g_autoptr(GPtrArray) python = frames_of_python(task->python);
        g_autoptr(GPtrArray) native = frames_of_native(code, task->parts[TASK_ADDRESSES]);
        ADD_LINE(finding->evidence, "%s, rank %d's %s", words_snapshot(snapshot), rank->number,
                 words_task(task));
        add_stack(finding, "Python", python);
        add_stack(finding, "stack", native);
    }
    return true;
}

void diagnose_stacks(struct diagnosis *diagnosis)
{
    EACH (struct finding, finding, diagnosis->findings) {
        g_autoptr(GPtrArray) shown = g_ptr_array_new();
        EACH (struct rank, rank, finding->culprits)
            if (shown->len < PROCESSES_SHOWN && rank->process &&
                !g_ptr_array_find(shown, rank->process, NULL) && add_snapshot(finding, rank))
                g_ptr_array_add(shown, rank->process);
    }
}
