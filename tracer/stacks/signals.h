// Catches the fatal signals that the job leaves at their default, records them, and dies of them.
// The job is shown the default whenever it asks.
#pragma once

#include <setjmp.h>
#include <signal.h>

#include "tracer/journal.h"

// Set around reads that may fault. A fault then jumps here, if the job has no handler for it.
extern THREAD_LOCAL sigjmp_buf *volatile signals_recovery;

struct fatal_signal {
    int number;
    pid_t tid;
    const ucontext_t *context;
};

// `last_words` runs in the handler, after the record is written, and must return in bounded time.
void signals_start(struct spool_header *spool, void (*last_words)(const struct fatal_signal *));
// A caught signal waits for its thread to leave the kernel, where the default would have killed
// it. This takes such a signal on the calling thread, which has them all blocked.
void signals_take_if_stuck(void);
// Keeps an exit from overtaking a signal that would already have ended the process.
void signals_before_exit(void);
void signals_forget_after_fork(void);

// For the wrappers, and async-signal-safe like them.
int signals_real_action(int number, const struct sigaction *action, struct sigaction *old);
// Replaces Laggard's handler by the default that it stands for.
void signals_hide(int number, struct sigaction *action);
// Called when the job has set the default.
void signals_catch_again(int number);
