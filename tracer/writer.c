#include "tracer/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/background.h"
#include "tracer/segments.h"

enum {
    QUEUE_BYTES = 3 << 20
};

struct queued {
    struct queued *next;
    size_t size;
    uint32_t records;
    bool opens_segment;
    uint8_t bytes[];
};

static struct {
    struct background thread;
    struct segments segments;
    pthread_mutex_t lock; // over the queue, and never held during I/O
    struct queued *first;
    struct queued *last;
    atomic_size_t queued_bytes;
    atomic_int failure;
    atomic_bool write_failed;
    // These two belong to the submitting thread.
    bool frame_refused;
    size_t segment_bytes;
} writer;

static struct queued *dequeue(void)
{
    pthread_mutex_lock(&writer.lock);
    struct queued *frame = writer.first;
    if (frame && !(writer.first = frame->next))
        writer.last = NULL;
    pthread_mutex_unlock(&writer.lock);
    return frame;
}

static void write_queued(void)
{
    for (struct queued *frame; (frame = dequeue()); free(frame)) {
        // After a failure, only a new segment with its definitions is readable.
        bool possible = frame->opens_segment || !writer.write_failed;
        int error = possible ? segments_append(&writer.segments, frame->bytes, frame->size,
                                               frame->opens_segment)
                             : writer.failure;
        if (error) {
            writer.failure = error;
            journal_count_loss(LOSS_DISK, frame->records);
        }
        writer.write_failed = error != 0;
        writer.queued_bytes -= sizeof *frame + frame->size;
    }
}

static void writer_main(void)
{
    background_use_own_descriptors();
    while (background_sleep(&writer.thread, 3600 * SECOND))
        write_queued();
    write_queued();
}

bool writer_start(const struct spool_header *spool)
{
    segments_configure(&writer.segments, spool->directory, spool->stem);
    return background_start(&writer.thread, "laggard-write", writer_main);
}

void writer_submit(const uint8_t *frame, size_t size, uint32_t records, bool opens_segment)
{
    if (opens_segment) {
        writer.frame_refused = false;
        writer.segment_bytes = 0;
    }
    size_t cost = sizeof(struct queued) + size;
    bool fits = size && !writer.frame_refused && writer.queued_bytes + cost <= QUEUE_BYTES;
    struct queued *queued = fits ? malloc(cost) : NULL;
    if (!queued) {
        writer.frame_refused = true;
        writer.failure = ETIMEDOUT;
        journal_count_loss(LOSS_DISK, records);
        return;
    }
    *queued = (struct queued){.size = size, .records = records, .opens_segment = opens_segment};
    memcpy(queued->bytes, frame, size);
    writer.queued_bytes += cost;
    writer.segment_bytes += size;
    pthread_mutex_lock(&writer.lock);
    *(writer.last ? &writer.last->next : &writer.first) = queued;
    writer.last = queued;
    pthread_mutex_unlock(&writer.lock);
    background_wake(&writer.thread);
}

bool writer_wants_segment(void)
{
    if (writer.frame_refused || writer.write_failed)
        return writer.queued_bytes < QUEUE_BYTES / 2;
    return writer.segment_bytes >= writer.segments.limit / SEGMENTS_PER_LIMIT;
}

int writer_failure(void)
{
    return writer.failure;
}

bool writer_finish(int64_t nanos)
{
    return background_stop(&writer.thread, nanos) && !writer.write_failed && !writer.frame_refused;
}

void writer_forget_after_fork(void)
{
    memset(&writer, 0, sizeof writer);
}
