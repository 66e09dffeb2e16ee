// Writing records. Events go to the calling thread's ring: no lock, system call or allocation.
// Definitions go to a ring of their own, where a flood of events cannot overwrite them.
#pragma once

#include "tracer/clock.h"
#include "tracer/format/spool_file.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

extern THREAD_LOCAL struct ring journal_ring;

void journal_open(struct spool_header *spool);
void journal_forget_after_fork(void);
// Called by threads that write little, before they write, to leave the large rings to the job.
void journal_prefer_small_ring(void);
void journal_count_loss(enum loss_cause cause, int64_t count);

void journal_append_without_ring(unsigned type, const void *fields, unsigned words);
// For a thread that may never call NCCL: uses its ring if it has one, and claims none.
void journal_append_in_passing(unsigned type, const void *fields, unsigned words);
void journal_append_definition(unsigned type, const void *fields, unsigned words, const char *text);

static inline __attribute__((always_inline)) void journal_append(unsigned type, const void *fields,
                                                                 unsigned words)
{
    if (__builtin_expect(journal_ring.state != NULL, 1))
        ring_append(&journal_ring, type, fields, words);
    else
        journal_append_without_ring(type, fields, words);
}

#define JOURNAL_WORDS(name) (sizeof(struct record_##name) / sizeof(int64_t))
#define JOURNAL_FIELDS(name, ...) (&(struct record_##name){.time = clock_ticks(), __VA_ARGS__})

#define JOURNAL_EVENT(name, ...)                                                                   \
    journal_append(record_##name##_type, JOURNAL_FIELDS(name, __VA_ARGS__), JOURNAL_WORDS(name))

#define JOURNAL_IN_PASSING(name, ...)                                                              \
    journal_append_in_passing(record_##name##_type, JOURNAL_FIELDS(name, __VA_ARGS__),             \
                              JOURNAL_WORDS(name))

#define JOURNAL_DEFINE(name, text, ...)                                                            \
    journal_append_definition(record_##name##_type, JOURNAL_FIELDS(name, __VA_ARGS__),             \
                              JOURNAL_WORDS(name), text)

// Defines "name=value".
__attribute__((format(printf, 3, 4))) void
journal_fact(enum fact_kind kind, enum setting_source source, const char *format, ...);
