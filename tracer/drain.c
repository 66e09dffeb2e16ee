#include "tracer/drain.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/background.h"
#include "tracer/blocking.h"
#include "tracer/format/frame.h"
#include "tracer/retention.h"
#include "tracer/spool.h"
#include "tracer/stacks/activity.h"
#include "tracer/warn.h"
#include "tracer/writer.h"

#define DRAIN_INTERVAL (10 * MILLISECOND)
#define FRAME_INTERVAL (240 * MILLISECOND)
#define IDLE_FRAME_INTERVAL SECOND

static struct {
    struct background thread;
    struct spool_header *spool;
    struct ring_reader *readers;
    struct frame_encoder *encoder;
    struct frame_encoder *preamble;
    uint8_t *frame;
    struct retention retention;
    uint64_t sequence;
    bool opens_segment;
    int64_t complete_until;
    int64_t last_frame;
    atomic_int exit_status;
} drain;

static void submit(struct frame_encoder *encoder, uint32_t records_at_stake)
{
    encoder->header.process = drain.spool->process;
    encoder->header.sequence = drain.sequence;
    encoder->header.complete_until = drain.complete_until;
    size_t size = frame_encoder_finish(encoder, drain.frame);
    writer_submit(drain.frame, size, records_at_stake, drain.opens_segment);
    drain.opens_segment = false;
}

static void submit_preamble(void)
{
    drain.preamble->header.flags |= FRAME_PREAMBLE;
    submit(drain.preamble, 0);
}

static void add_to_preamble(const struct record *record)
{
    if (frame_encoder_is_full(drain.preamble))
        submit_preamble();
    frame_encoder_add(drain.preamble, record);
}

static void cut_frame(int64_t now)
{
    if (drain.sequence > 0 && writer_wants_segment()) {
        drain.opens_segment = true;
        retention_each(&drain.retention, add_to_preamble);
        submit_preamble();
    }
    // Every frame repeats the totals and cursors, so that any one of them may be the last.
    uint32_t records = drain.encoder->header.record_count;
    for (unsigned i = 0; i < SPOOL_RINGS; i++) {
        struct ring_reader *reader = &drain.readers[i];
        journal_count_loss(LOSS_RING, (int64_t)reader->lost);
        reader->lost = 0;
        if (reader->cursor.position)
            frame_encoder_add(drain.encoder, &RECORD(cursor, now, i, reader->cursor.position,
                                                     reader->cursor.serial));
    }
    for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        if (drain.spool->lost[cause])
            frame_encoder_add(drain.encoder, &RECORD(loss, now, cause, drain.spool->lost[cause]));
    submit(drain.encoder, records);
    drain.sequence++;
    drain.last_frame = now;
}

static int64_t drain_rings(void)
{
    spool_beat(drain.spool);
    struct clock_map clock = spool_clock(drain.spool);
    // The definitions' ring last, so that no event in this pass lacks its definition.
    for (unsigned i = SPOOL_RINGS; i-- > 0;)
        ring_reader_begin(&drain.readers[i]);
    size_t used = SPOOL_RINGS;
    while (used > 1 && drain.readers[used - 1].limit == 0)
        used--;
    for (struct record *record; (record = ring_readers_next(drain.readers, used));) {
        activity_observe(record);
        clock_map_apply(&clock, record);
        frame_encoder_add(drain.encoder, record);
        if (!retention_observe(&drain.retention, record))
            journal_count_loss(LOSS_DEFINITIONS, 1);
        if (frame_encoder_is_full(drain.encoder))
            cut_frame(clock.nanos);
    }
    drain.complete_until = clock.nanos;
    return clock.nanos;
}

static void report_disk_failure(void)
{
    int error = writer_failure();
    const char *cause = error == ETIMEDOUT ? "the disk is not keeping up"
                        : error == ELOOP   ? "it is behind a symbolic link in a shared folder"
                        : error == ENOSPC  ? "too little space is free"
                                           : strerror(error);
    if (error)
        WARN_ONCE("cannot write to %s: %s. The job goes on, and lost records are counted.",
                  drain.spool->directory, cause);
}

// Ends the process as glibc would have, had Laggard's threads not been there.
static void *exit_for_the_job(void *unused)
{
    (void)unused;
    exit(0);
}

static void drain_main(void)
{
    while (background_sleep(&drain.thread, DRAIN_INTERVAL)) {
        blocking_poll();
        int64_t now = drain_rings();
        bool idle = drain.encoder->header.record_count == 0;
        if (now - drain.last_frame < (idle ? IDLE_FRAME_INTERVAL : FRAME_INTERVAL))
            continue;
        cut_frame(now);
        report_disk_failure();
        pthread_t closer;
        if (background_is_all_that_remains())
            pthread_create(&closer, NULL, exit_for_the_job, NULL);
    }
    int64_t now = drain_rings();
    frame_encoder_add(drain.encoder, &RECORD(end, now, END_EXIT, drain.exit_status));
    cut_frame(now);
}

bool drain_start(struct spool_header *spool)
{
    drain.spool = spool;
    drain.opens_segment = true;
    drain.readers = calloc(SPOOL_RINGS, sizeof *drain.readers);
    drain.encoder = frame_encoder_new();
    drain.preamble = frame_encoder_new();
    drain.frame = malloc(FRAME_MAX_SIZE);
    if (!drain.readers || !drain.encoder || !drain.preamble || !drain.frame)
        return false;
    for (unsigned i = 0; i < SPOOL_RINGS; i++)
        drain.readers[i].ring = spool_ring(spool, i);
    return writer_start(spool) && background_start(&drain.thread, "laggard-drain", drain_main);
}

bool drain_finish(int exit_status, int64_t nanos)
{
    drain.exit_status = exit_status;
    bool written = background_stop(&drain.thread, nanos / 2) && writer_finish(nanos / 2);
    report_disk_failure();
    return written;
}

void drain_forget_after_fork(void)
{
    memset(&drain, 0, sizeof drain);
    blocking_forget_after_fork();
    writer_forget_after_fork();
}
