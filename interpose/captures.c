#include "interpose/captures.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "interpose/calls.h"
#include "tracer/format/hash.h"
#include "tracer/gpu/gpu.h"
#include "tracer/journal.h"

enum {
    BUCKETS = 256
};

// A capture's operations on one channel.
struct span {
    struct span *next;
    struct comm *comm;
    int64_t comm_id;
    int64_t channel;
    op_counter count;
};

struct capture {
    uint32_t id;
    unsigned references;
    int64_t runs;
    struct span *spans;
};

struct part {
    struct part *next;
    struct capture *capture;
    CUgraphNode node; // the child graph node that brought it, or NULL
};

// A graph or an executable that has NCCL work in it.
struct holder {
    struct holder *next;
    void *handle;
    cuuint64_t open_capture; // non-zero until the capture ends well
    int64_t id;              // of an executable
    int64_t replays;
    struct part *parts;
};

static struct {
    pthread_mutex_t lock;
    atomic_bool in_use;
    uint32_t last_capture;
    int64_t last_executable;
    struct holder *buckets[BUCKETS];
} graphs;

// Jobs that capture no NCCL work take no lock.
static bool lock_if_in_use(void)
{
    return graphs.in_use && pthread_mutex_lock(&graphs.lock) == 0;
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        journal_count_loss(LOSS_DEFINITIONS, 1);
    return memory;
}

static void drop_part(struct part **link)
{
    struct part *part = *link;
    struct capture *capture = part->capture;
    *link = part->next;
    free(part);
    if (--capture->references > 0)
        return;
    JOURNAL_EVENT(retire, .scope = SCOPE_CAPTURE, .id = capture->id);
    gpu_release_capture(capture->id);
    while (capture->spans) {
        struct span *span = capture->spans;
        capture->spans = span->next;
        free(span);
    }
    free(capture);
}

// Returns the link after the new part.
static struct part **insert_part(struct part **link, struct capture *capture, CUgraphNode node)
{
    struct part *part = allocate(sizeof *part);
    if (!part)
        return link;
    *part = (struct part){*link, capture, node};
    capture->references++;
    *link = part;
    return &part->next;
}

static struct part **end_of(struct holder *holder)
{
    struct part **link = &holder->parts;
    while (*link)
        link = &(*link)->next;
    return link;
}

static struct holder **link_of(const void *handle)
{
    struct holder **link = &graphs.buckets[hash_mix(0, (uintptr_t)handle) % BUCKETS];
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

static void record_change(const struct holder *holder, enum graph_change change)
{
    for (const struct part *part = holder ? holder->parts : NULL; part; part = part->next)
        JOURNAL_IN_PASSING(graph, .change = change, .handle = (intptr_t)holder->handle,
                           .graph = holder->id, .capture = part->capture->id);
}

static void drop_holder(const void *handle)
{
    struct holder **link = link_of(handle), *holder = *link;
    if (!holder)
        return;
    record_change(holder, GRAPH_DESTROYED);
    while (holder->parts)
        drop_part(&holder->parts);
    *link = holder->next;
    free(holder);
}

static struct holder *holder_for(void *handle)
{
    struct holder **link = link_of(handle);
    if (!*link && (*link = allocate(sizeof **link)))
        (*link)->handle = handle;
    return *link;
}

// A failed capture takes its graph with it unannounced, and the driver reuses the handle.
static void drop_if_abandoned(CUgraph graph, cuuint64_t current_capture)
{
    const struct holder *holder = *link_of(graph);
    if (holder && holder->open_capture && holder->open_capture != current_capture)
        drop_holder(graph);
}

static const struct part *parts_of(CUgraph graph)
{
    drop_if_abandoned(graph, 0);
    const struct holder *holder = *link_of(graph);
    return holder ? holder->parts : NULL;
}

static struct holder *capturing_holder(const struct stream_capture *capturing)
{
    drop_if_abandoned(capturing->graph, capturing->id);
    return holder_for(capturing->graph);
}

static struct capture *open_capture(const struct stream_capture *capturing)
{
    graphs.in_use = true;
    struct holder *holder = capturing_holder(capturing);
    if (!holder)
        return NULL;
    struct part *last = holder->parts;
    while (last && last->next)
        last = last->next;
    if (last && !last->node && holder->open_capture)
        return last->capture;
    holder->open_capture = capturing->id;
    struct capture *capture = allocate(sizeof *capture);
    if (capture)
        insert_part(end_of(holder), capture, NULL);
    if (!capture || !capture->references) {
        free(capture);
        return NULL;
    }
    capture->id = ++graphs.last_capture;
    return capture;
}

op_counter *captures_counter(const struct stream_capture *capturing, struct comm *comm,
                             int64_t channel, int64_t *capture_id)
{
    pthread_mutex_lock(&graphs.lock);
    struct capture *capture = open_capture(capturing);
    struct span *span = capture ? capture->spans : NULL;
    while (span && (span->comm_id != comm->id || span->channel != channel))
        span = span->next;
    if (capture && !span && (span = allocate(sizeof *span))) {
        *span = (struct span){capture->spans, comm, comm->id, channel, 0};
        capture->spans = span;
    }
    *capture_id = capture ? capture->id : 0;
    pthread_mutex_unlock(&graphs.lock);
    return span ? &span->count : NULL;
}

uint32_t captures_current(const struct stream_capture *capturing)
{
    pthread_mutex_lock(&graphs.lock);
    struct capture *capture = open_capture(capturing);
    uint32_t id = capture ? capture->id : UINT32_MAX;
    pthread_mutex_unlock(&graphs.lock);
    return id;
}

cuuint64_t captures_before_end(CUstream stream)
{
    struct stream_capture capturing;
    return graphs.in_use && driver_is_capturing(stream, &capturing) ? capturing.id : 0;
}

void captures_ended(cuuint64_t id, CUgraph graph)
{
    if (!lock_if_in_use())
        return;
    drop_if_abandoned(graph, id);
    struct holder *holder = *link_of(graph);
    if (holder)
        holder->open_capture = 0;
    record_change(holder, GRAPH_CAPTURED);
    pthread_mutex_unlock(&graphs.lock);
}

void captures_cloned(CUgraph clone, CUgraph original)
{
    if (!lock_if_in_use())
        return;
    drop_holder(clone);
    const struct part *part = parts_of(original);
    struct holder *holder = part ? holder_for(clone) : NULL;
    for (struct part **link = holder ? &holder->parts : NULL; link && part; part = part->next) {
        CUgraphNode node = part->node;
        if (node && driver.find_in_clone)
            driver.find_in_clone(&node, part->node, clone);
        link = insert_part(link, part->capture, node);
    }
    record_change(holder, GRAPH_CLONED);
    pthread_mutex_unlock(&graphs.lock);
}

static void insert_child(struct part **link, const struct part *child, CUgraphNode node)
{
    for (; child; child = child->next)
        link = insert_part(link, child->capture, node);
}

void captures_nested(CUgraph parent, CUgraphNode node, CUgraph child)
{
    if (!lock_if_in_use())
        return;
    const struct part *parts = parts_of(child);
    struct holder *holder = parts && parent != child ? holder_for(parent) : NULL;
    if (holder)
        insert_child(end_of(holder), parts, node);
    record_change(holder, GRAPH_NESTED);
    pthread_mutex_unlock(&graphs.lock);
}

static void replace_child(struct holder *holder, CUgraphNode node, const struct part *child)
{
    struct part **link = &holder->parts;
    while (*link && (*link)->node != node)
        link = &(*link)->next;
    if (!*link || holder->parts == child)
        return;
    while (*link && (*link)->node == node)
        drop_part(link);
    insert_child(link, child, node);
    record_change(holder, GRAPH_UPDATED);
}

void captures_child_replaced(void *executable, CUgraphNode node, CUgraph child)
{
    if (!lock_if_in_use())
        return;
    const struct part *parts = parts_of(child);
    for (unsigned i = 0; i < BUCKETS; i++)
        for (struct holder *holder = graphs.buckets[i]; holder; holder = holder->next)
            if (executable ? holder->handle == executable : !holder->id)
                replace_child(holder, node, parts);
    pthread_mutex_unlock(&graphs.lock);
}

void captures_instantiated(CUgraphExec executable, CUgraph graph, bool is_update)
{
    if (!lock_if_in_use())
        return;
    if (!is_update)
        drop_holder(executable);
    const struct part *part = parts_of(graph);
    struct holder *holder = part ? holder_for(executable) : *link_of(executable);
    if (holder) {
        holder->id = holder->id ?: ++graphs.last_executable;
        struct part **link = &holder->parts;
        // An updated executable still answers to the nodes of the graph that it was made from.
        for (; part; part = part->next) {
            link = insert_part(link, part->capture, *link ? (*link)->node : part->node);
            if (*link)
                drop_part(link);
        }
        while (*link)
            drop_part(link);
    }
    record_change(holder, is_update ? GRAPH_UPDATED : GRAPH_INSTANTIATED);
    pthread_mutex_unlock(&graphs.lock);
}

void captures_destroyed(void *graph_or_executable)
{
    if (!lock_if_in_use())
        return;
    drop_holder(graph_or_executable);
    pthread_mutex_unlock(&graphs.lock);
}

// Takes a replay's numbers, or with a direction of -1 puts them back.
static void advance(struct capture *capture, int direction)
{
    capture->runs += direction;
    for (struct span *span = capture->spans; span; span = span->next) {
        op_counter *counter = comm_counter(span->comm, span->channel);
        if (span->comm->id != span->comm_id || !counter)
            continue;
        int64_t count = span->count, before = atomic_fetch_add(counter, direction * count);
        if (direction > 0)
            JOURNAL_EVENT(replay_span, .comm = span->comm_id, .channel = span->channel,
                          .first = before + 1, .count = count);
    }
}

int64_t captures_replay_begin(CUgraphExec executable, CUstream stream)
{
    struct stream_capture capturing;
    if (!graphs.in_use || driver_is_capturing(stream, &capturing))
        return 0;
    pthread_mutex_lock(&graphs.lock);
    struct holder *holder = *link_of(executable);
    int64_t id = holder ? call_new_id() : 0;
    if (id)
        holder->replays++;
    for (struct part *part = id ? holder->parts : NULL; part; part = part->next) {
        advance(part->capture, 1);
        JOURNAL_EVENT(replay, .id = id, .graph = holder->id, .capture = part->capture->id,
                      .number = holder->replays, .run = part->capture->runs,
                      .stream = (intptr_t)stream);
    }
    pthread_mutex_unlock(&graphs.lock);
    return id;
}

void captures_replay_end(CUgraphExec executable, CUstream stream, int64_t id, CUresult result)
{
    if (id)
        JOURNAL_EVENT(result, .id = id, .result = result);
    if ((id && result == CUDA_SUCCESS) || !lock_if_in_use())
        return;
    struct holder *holder = *link_of(executable), *outer;
    struct stream_capture capturing;
    if (holder && id) {
        holder->replays--;
        for (struct part *part = holder->parts; part; part = part->next)
            advance(part->capture, -1);
    } else if (holder && result == CUDA_SUCCESS && driver_is_capturing(stream, &capturing) &&
               (outer = capturing_holder(&capturing))) {
        // Launching into a capture nests the graph there.
        outer->open_capture = capturing.id;
        insert_child(end_of(outer), holder->parts, (CUgraphNode)executable);
    }
    pthread_mutex_unlock(&graphs.lock);
}

void captures_forget_after_fork(void)
{
    memset(&graphs, 0, sizeof graphs);
}
