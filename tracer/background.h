// Laggard's own threads. They take no signal, and nobody waits for one without a deadline.
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "tracer/journal.h"

// Non-zero while this thread runs Laggard's code or NCCL's, when hooks only forward.
extern THREAD_LOCAL unsigned thread_depth;

struct background {
    const char *name;
    void (*run)(void);
    sem_t wake;
    sem_t done;
    atomic_bool running;
    atomic_bool stopping;
};

bool background_start(struct background *thread, const char *name, void (*run)(void));
// Sleeps until woken or for `nanos`. False once the thread should finish.
bool background_sleep(struct background *thread, int64_t nanos);
// For any thread. Async-signal-safe, and no cancellation point.
void background_pause(int64_t nanos);
void background_wake(struct background *thread);
// False if the thread had not finished after `nanos`.
bool background_stop(struct background *thread, int64_t nanos);
// Gives the calling thread a descriptor table of its own (Linux 5.9), so that the job neither
// closes its files nor sees them take a number.
void background_use_own_descriptors(void);
bool background_is_ours(pid_t tid);
// True if the job's last thread has ended, so that only Laggard keeps the process alive.
bool background_is_all_that_remains(void);
void background_forget_after_fork(void);
