#include "tracer/stacks/snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tracer/background.h"
#include "tracer/stacks/activity.h"
#include "tracer/stacks/evidence.h"
#include "tracer/stacks/objects.h"
#include "tracer/stacks/python_lines.h"
#include "tracer/stacks/tasks.h"
#include "tracer/stacks/unwind.h"

#define MAX_CPU_TIME (100 * MILLISECOND)

enum {
    MAX_TASKS = 4096,
    MAX_PYTHON_THREADS = 1024,
    MAX_BYTES = 192 << 10, // less than the ring, which nothing may be draining during a crash
    ATTEMPTS = 4,
    TIERS = 4,
    TASKS_KEPT_FOR_ROLES = 64,
};

struct task {
    pid_t tid;
    unsigned roles;
    uintptr_t python_state;
};

static struct {
    const struct fatal_signal *fatal;
    const struct python *python;
    unsigned task_count, tasks_seen, python_count;
    struct task tasks[MAX_TASKS];
    struct python_thread python_threads[MAX_PYTHON_THREADS];
    struct python_line lines[PYTHON_MAX_FRAMES];
    struct peek peek;
} snapshot;

static void add_task(int folder, const char *name)
{
    (void)folder;
    struct task task = {.tid = (pid_t)strtol(name, NULL, 10)};
    task.roles = activity_roles(task.tid) | (task.tid == getpid() ? ROLE_MAIN : 0) |
                 (snapshot.fatal && snapshot.fatal->tid == task.tid ? ROLE_SIGNALLED : 0);
    for (unsigned i = 0; i < snapshot.python_count; i++) {
        if (snapshot.python_threads[i].tid == task.tid) {
            task.python_state = snapshot.python_threads[i].state;
            task.roles |= snapshot.python_threads[i].holds_gil ? ROLE_HOLDS_GIL : 0;
        }
    }
    if (!task.roles && background_is_ours(task.tid))
        return;
    snapshot.tasks_seen++;
    if (snapshot.task_count < MAX_TASKS - (task.roles ? 0 : TASKS_KEPT_FOR_ROLES))
        snapshot.tasks[snapshot.task_count++] = task;
}

// The threads that tell most come first, in case the snapshot is cut short.
static unsigned tier_of(const struct task *task)
{
    if (task->roles & ~ROLE_CALLS_NCCL)
        return 0;
    return task->roles ? 1 : task->python_state ? 2 : 3;
}

// A stack counts only if its thread was blocked in one place before and after it was read.
// Returns the system call, or -1.
static int64_t read_native_stack(const struct task *task, struct native_stack *stack)
{
    if (task->roles & ROLE_SIGNALLED) {
        unwind(unwind_registers_of(snapshot.fatal->context), stack);
        return -1;
    }
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct task_position before, after;
        // One that polls, or was woken by the signal, may soon block again.
        if (attempt > 0 && tier_of(task) == 0)
            background_pause(MILLISECOND);
        if (!task_position(task->tid, &before))
            continue;
        unwind((struct registers){.pc = before.pc, .sp = before.sp}, stack);
        if (task_position(task->tid, &after) && memcmp(&before, &after, sizeof before) == 0)
            return stack->was_in_our_handler ? -1 : before.syscall;
    }
    stack->count = 0;
    return -1;
}

static unsigned read_frames(const struct task *task, struct python_frame *frames)
{
    peek_forget(&snapshot.peek);
    return python_read_stack(snapshot.python, &snapshot.peek, task->python_state, frames);
}

// Of a thread that runs on, only the outer frames that two readings agree on are kept, and the
// next one in if it is the same function. Returns the index of the innermost of those.
static unsigned first_steady_frame(const struct python_frame *frames, unsigned count,
                                   const struct python_frame *again, unsigned again_count)
{
    while (count > 0 && again_count > 0 && frames[count - 1].code == again[again_count - 1].code) {
        count--, again_count--;
        if (frames[count].instruction != again[again_count].instruction)
            break;
    }
    return count;
}

static unsigned read_python_stack(const struct task *task)
{
    unsigned described = 0;
    for (unsigned attempt = 0; task->python_state && !described && attempt < ATTEMPTS; attempt++) {
        struct python_frame frames[PYTHON_MAX_FRAMES], again[PYTHON_MAX_FRAMES];
        unsigned count = read_frames(task, frames), again_count = read_frames(task, again);
        for (unsigned i = first_steady_frame(frames, count, again, again_count); i < count; i++)
            described += python_describe(snapshot.python, &snapshot.peek, &frames[i],
                                         &snapshot.lines[described]);
    }
    return described;
}

static void record_task(const struct task *task)
{
    struct native_stack stack;
    int64_t syscall = read_native_stack(task, &stack);
    struct task_status status = task_status(task->tid);
    if (!status.state)
        return;
    char text[RECORD_MAX_TEXT];
    char *at = text + sprintf(text, "%c\t%s\t", status.state, status.name);
    if (task_syscall_name(syscall))
        at = stpcpy(at, task_syscall_name(syscall));
    else if (syscall >= 0)
        at += sprintf(at, "system call %" PRId64, syscall);
    *at++ = '\t';
    *at = '\0';
    for (unsigned i = 0; i < stack.count; i++) {
        objects_define(stack.frames[i].address);
        if (i > 0)
            *at++ = ' ';
        if (stack.frames[i].is_exact)
            *at++ = EXACT_ADDRESS_MARK;
        at += sprintf(at, "%" PRIxPTR, stack.frames[i].address);
    }
    EVIDENCE(task, text, .tid = task->tid, .roles = task->roles);
    for (unsigned i = 0, count = read_python_stack(task); i < count; i++)
        EVIDENCE(task_line, snapshot.lines[i].text, .tid = task->tid,
                 .line = snapshot.lines[i].number);
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void list_tasks(const struct fatal_signal *fatal)
{
    snapshot.fatal = fatal;
    snapshot.python = python_found();
    snapshot.task_count = snapshot.tasks_seen = snapshot.python_count = 0;
    peek_forget(&snapshot.peek);
    if (snapshot.python)
        snapshot.python_count = python_list_threads(snapshot.python, &snapshot.peek,
                                                    snapshot.python_threads, MAX_PYTHON_THREADS);
    tasks_each(add_task);
}

void snapshot_take(const struct fatal_signal *fatal, int64_t last_progress,
                   const atomic_bool *interrupted)
{
    int64_t deadline = cpu_time() + MAX_CPU_TIME;
    uint64_t limit = evidence_size() + MAX_BYTES;
    list_tasks(fatal);
    unwind_prepare();
    EVIDENCE(snapshot, "", .signal = fatal ? fatal->number : 0,
             .since = last_progress ?: clock_ticks(), .threads = snapshot.tasks_seen);
    for (unsigned tier = 0; tier < TIERS; tier++) {
        for (struct task *task = snapshot.tasks; task < snapshot.tasks + snapshot.task_count;
             task++) {
            if (tier_of(task) != tier)
                continue;
            if (tier > 0 &&
                (evidence_size() > limit || cpu_time() > deadline || (!fatal && *interrupted)))
                return;
            record_task(task);
        }
    }
}
