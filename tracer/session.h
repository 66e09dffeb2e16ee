// The life of one process's trace, from its first NCCL call to its exit.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool session_recording;

static inline bool session_is_recording(void)
{
    return atomic_load_explicit(&session_recording, memory_order_acquire);
}

// Makes the spool and the threads. The caller serialises, and then sets session_recording.
bool session_open(const char *trace_directory);
// Closes the trace, waiting for the disk for a bounded time.
void session_close(int exit_status);
// For exits that run no handlers. It waits for the disk only where there is no spool.
void session_exit_at_once(int exit_status);
// A forked child starts with no trace, and opens its own if it calls NCCL.
void session_forget_after_fork(void);
