#include "tracer/stacks/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// Raw system calls, since other preloaded libraries wrap these functions, and lock in them.
static int open_raw(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static void read_proc(const char *folder, pid_t id, const char *name, char *text, size_t capacity)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s%d/%s", folder, id, name);
    int file = open_raw(path);
    long size = file < 0 ? 0 : syscall(SYS_read, file, text, capacity - 1);
    text[size > 0 ? size : 0] = '\0';
    if (file >= 0)
        syscall(SYS_close, file);
}

void folder_each(int folder, void (*visit)(int folder, const char *name))
{
    _Alignas(struct dirent64) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (char *at = entries; at < entries + size;) {
            const struct dirent64 *entry = (const void *)at;
            if (entry->d_name[0] != '.')
                visit(folder, entry->d_name);
            at += entry->d_reclen;
        }
    }
}

void tasks_each(void (*visit)(int folder, const char *name))
{
    int folder = open_raw("/proc/self/task");
    if (folder < 0)
        return;
    folder_each(folder, visit);
    syscall(SYS_close, folder);
}

static struct task_status read_status(const char *folder, pid_t id)
{
    char text[128];
    struct task_status status = {0};
    read_proc(folder, id, "stat", text, sizeof text);
    // A name may hold any character, parentheses too.
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || close < open || !close[1])
        return status;
    status.state = close[2];
    for (size_t i = 0; ++open < close && i + 1 < sizeof status.name; i++)
        status.name[i] = (char)((unsigned char)*open < ' ' ? '?' : *open);
    return status;
}

struct task_status task_status(pid_t tid)
{
    return read_status("self/task/", tid);
}

char task_state_of_process(pid_t pid)
{
    return read_status("", pid).state;
}

bool task_position(pid_t tid, struct task_position *position)
{
    // "running", or the call's number and arguments, the stack pointer and the program counter.
    char text[256], *at, *end;
    read_proc("self/task/", tid, "syscall", text, sizeof text);
    *position = (struct task_position){.syscall = strtol(text, &at, 10)};
    for (uintptr_t word; word = strtoull(at, &end, 16), end != at; at = end) {
        position->sp = position->pc;
        position->pc = word;
    }
    return position->sp && position->pc;
}

// clang-format off
#define COMMON_WAITS(W) \
    W(futex) W(nanosleep) W(clock_nanosleep) W(read) W(readv) W(pread64) W(write) W(writev) \
    W(pwrite64) W(openat) W(close) W(fsync) W(fdatasync) W(flock) W(fcntl) W(ioctl) W(mmap) \
    W(munmap) W(ppoll) W(pselect6) W(epoll_pwait) W(accept) W(accept4) W(connect) W(recvfrom) \
    W(recvmsg) W(sendto) W(sendmsg) W(wait4) W(waitid) W(clone) W(rt_sigtimedwait) W(rt_sigsuspend)
#if defined(__x86_64__)
#define WAITS(W) COMMON_WAITS(W) W(poll) W(select) W(epoll_wait) W(pause) W(vfork)
#else
#define WAITS(W) COMMON_WAITS(W)
#endif
#define WAIT_CASE(name) case SYS_##name: return #name;
// clang-format on

const char *task_syscall_name(int64_t number)
{
    switch (number) {
        WAITS(WAIT_CASE)
    default:
        return NULL;
    }
}

bool task_is_deaf_to(pid_t tid, int signal_number)
{
    char text[8192];
    read_proc("self/task/", tid, "status", text, sizeof text);
    const char *blocked = strstr(text, "\nSigBlk:");
    return strstr(text, "\nState:\tD") && blocked &&
           !(strtoull(blocked + strlen("\nSigBlk:"), NULL, 16) >> (signal_number - 1) & 1);
}
