#include "tracer/background.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    CLOSE_RANGE_CALL = 436, // the same on every architecture
    CLOSE_RANGE_PRIVATELY = 2,
    MAX_THREADS = 16,
};

THREAD_LOCAL unsigned thread_depth;
static atomic_uint thread_count, threads_started;
static _Atomic pid_t tids[MAX_THREADS];

static void *thread_main(void *argument)
{
    struct background *thread = argument;
    thread_depth = 1;
    journal_prefer_small_ring();
    pthread_setname_np(pthread_self(), thread->name);
    _Atomic pid_t *tid = &tids[threads_started++ % MAX_THREADS];
    *tid = (pid_t)syscall(SYS_gettid);
    thread_count++;
    thread->run();
    *tid = 0;
    thread_count--;
    sem_post(&thread->done);
    return NULL;
}

bool background_start(struct background *thread, const char *name, void (*run)(void))
{
    thread->name = name;
    thread->run = run;
    sem_init(&thread->wake, 0, 0);
    sem_init(&thread->done, 0, 0);

    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t handle;
    thread->running = pthread_create(&handle, NULL, thread_main, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (thread->running)
        pthread_detach(handle);
    return thread->running;
}

static bool wait_for(sem_t *semaphore, int64_t nanos)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    nanos += deadline.tv_nsec;
    deadline.tv_sec += nanos / SECOND;
    deadline.tv_nsec = nanos % SECOND;
    while (sem_timedwait(semaphore, &deadline) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool background_sleep(struct background *thread, int64_t nanos)
{
    if (!thread->stopping)
        wait_for(&thread->wake, nanos);
    return !thread->stopping;
}

void background_pause(int64_t nanos)
{
    struct timespec left = {nanos / SECOND, nanos % SECOND};
    while (syscall(SYS_nanosleep, &left, &left) != 0 && errno == EINTR)
        continue;
}

void background_wake(struct background *thread)
{
    sem_post(&thread->wake);
}

bool background_stop(struct background *thread, int64_t nanos)
{
    if (!atomic_exchange(&thread->running, false))
        return false;
    thread->stopping = true;
    background_wake(thread);
    return wait_for(&thread->done, nanos);
}

void background_use_own_descriptors(void)
{
    syscall(CLOSE_RANGE_CALL, 0U, ~0U, CLOSE_RANGE_PRIVATELY);
}

bool background_is_ours(pid_t tid)
{
    for (unsigned i = 0; i < MAX_THREADS; i++)
        if (tids[i] == tid)
            return true;
    return false;
}

bool background_is_all_that_remains(void)
{
    // A main thread that has ended still counts as a task, and has no executable.
    // Neither look opens a descriptor, which the job could close and reuse.
    char letter;
    struct stat tasks;
    return readlink("/proc/self/exe", &letter, 1) < 0 && errno == ENOENT &&
           stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 1 + thread_count;
}

void background_forget_after_fork(void)
{
    thread_count = 0;
    memset(tids, 0, sizeof tids);
}
