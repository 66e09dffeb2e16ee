#include "tracer/journal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tracer/spool.h"

THREAD_LOCAL struct ring journal_ring;
static THREAD_LOCAL bool prefers_small_ring;

static struct {
    struct spool_header *spool;
    pthread_mutex_t lock; // over `taken` and the two shared rings
    pthread_key_t thread_exit;
    bool has_thread_exit;
    bool taken[SPOOL_RINGS];
} journal;

static void release_ring(void *taken)
{
    // In a forked child, the ring that this thread once had is no longer there.
    if (!journal_ring.state)
        return;
    journal_ring.state = NULL;
    pthread_mutex_lock(&journal.lock);
    *(bool *)taken = false;
    pthread_mutex_unlock(&journal.lock);
}

void journal_open(struct spool_header *spool)
{
    journal.spool = spool;
    journal.has_thread_exit = pthread_key_create(&journal.thread_exit, release_ring) == 0;
}

void journal_forget_after_fork(void)
{
    if (journal.has_thread_exit)
        pthread_key_delete(journal.thread_exit);
    memset(&journal, 0, sizeof journal);
    journal_ring.state = NULL;
}

void journal_prefer_small_ring(void)
{
    prefers_small_ring = true;
}

void journal_count_loss(enum loss_cause cause, int64_t count)
{
    journal.spool->lost[cause] += count;
}

static void claim_ring(void)
{
    unsigned index = prefers_small_ring ? SPOOL_FIRST_MEDIUM_RING : SPOOL_FIRST_THREAD_RING;
    while (index < SPOOL_RINGS && journal.taken[index])
        index++;
    if (index == SPOOL_RINGS)
        return;
    journal.taken[index] = true;
    journal_ring = spool_ring(journal.spool, index);
    if (journal.has_thread_exit)
        pthread_setspecific(journal.thread_exit, &journal.taken[index]);
}

void journal_append_in_passing(unsigned type, const void *fields, unsigned words)
{
    if (journal_ring.state) {
        ring_append(&journal_ring, type, fields, words);
        return;
    }
    struct ring shared = spool_ring(journal.spool, SPOOL_OVERFLOW_RING);
    pthread_mutex_lock(&journal.lock);
    ring_append(&shared, type, fields, words);
    pthread_mutex_unlock(&journal.lock);
}

void journal_append_without_ring(unsigned type, const void *fields, unsigned words)
{
    pthread_mutex_lock(&journal.lock);
    claim_ring();
    pthread_mutex_unlock(&journal.lock);
    journal_append_in_passing(type, fields, words);
}

void journal_append_definition(unsigned type, const void *fields, unsigned words, const char *text)
{
    uint64_t body[RING_BLOCK_WORDS];
    memcpy(body, fields, 8 * words);
    size_t text_size = text ? strnlen(text, RECORD_MAX_TEXT) : 0;
    if (text_size) {
        body[words + text_size / 8] = 0;
        memcpy(body + words, text, text_size);
    }
    struct ring ring = spool_ring(journal.spool, SPOOL_DEFINITION_RING);
    pthread_mutex_lock(&journal.lock);
    ring_append(&ring, type, body, words + (text_size + 7) / 8);
    pthread_mutex_unlock(&journal.lock);
}

void journal_fact(enum fact_kind kind, enum setting_source source, const char *format, ...)
{
    char text[RECORD_MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    JOURNAL_DEFINE(fact, text, .kind = kind, .source = source);
}
