// What /proc says of threads. Nothing here takes a lock or allocates, so it works during a crash.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct task_status {
    char state; // as in ps; 0 if it is gone
    char name[16];
};

// Where a blocked thread entered the kernel.
struct task_position {
    int64_t syscall; // -1 if it is blocked outside one
    uintptr_t sp, pc;
};

// Calls `visit` with each name in an open folder, from its start.
void folder_each(int folder, void (*visit)(int folder, const char *name));
void tasks_each(void (*visit)(int folder, const char *name));
struct task_status task_status(pid_t tid);
// The state of another process's main thread.
char task_state_of_process(pid_t pid);
// False for a thread that is running, whose registers only it knows.
bool task_position(pid_t tid, struct task_position *position);
// The name of a call that threads often wait in, or NULL.
const char *task_syscall_name(int64_t number);
// True if the thread would take the signal, but is in a wait that no handler interrupts.
bool task_is_deaf_to(pid_t tid, int signal_number);
