#include "analyzers/model/pace/log.h"

#include <math.h>
#include <string.h>

#include "analyzers/model/nccl_terms.h"
#include "tracer/format/hash.h"

// Kernels that overlap by less than this are taken to follow each other.
#define CLOCK_SLACK 20e-6
// A rank that took this many times as long as the quickest was waiting for it.
#define EVIDENT_WAIT 1.5F
// NCCL's buffer for a connection; a longer message cannot leave before it is being received.
#define LARGEST_EAGER (4 << 20)

enum {
    SHORTEST_LOG = 512,
    LONGEST_LOG = 16384,
};

void lane_drop(struct lane *lane, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct gathering *gathering = ENTRY(lane, i)->gathering;
        if (gathering && --gathering->references == 0)
            g_free(gathering);
    }
    if (count)
        g_array_remove_range(lane->entries, 0, count);
    lane->first_serial += count;
}

static void free_lane(struct lane *lane)
{
    lane_drop(lane, lane->entries->len);
    g_array_unref(lane->entries);
    g_free(lane);
}

struct pace *pace_new(void)
{
    struct pace *pace = g_new0(struct pace, 1);
    pace->lanes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_lane);
    pace->routes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    pace->teams = g_ptr_array_new_with_free_func((GDestroyNotify)team_free);
    return pace;
}

void pace_free(struct pace *pace)
{
    g_hash_table_unref(pace->lanes);
    g_hash_table_unref(pace->routes);
    g_ptr_array_unref(pace->teams);
    g_free(pace);
}

GPtrArray *pace_teams(const struct pace *pace)
{
    return pace->teams;
}

static struct lane *lane_for(struct pace *pace, struct rank *rank)
{
    struct lane *lane = g_hash_table_lookup(pace->lanes, rank);
    if (lane)
        return lane;
    lane = g_new0(struct lane, 1);
    lane->rank = rank;
    lane->entries = g_array_new(false, false, sizeof(struct log_entry));
    g_hash_table_insert(pace->lanes, rank, lane);
    unsigned share = NODE_BUDGET / g_hash_table_size(pace->lanes);
    pace->capacity = CLAMP(share, SHORTEST_LOG, LONGEST_LOG);
    return lane;
}

// Host times stand in only where a process has no GPU times at all.
static bool is_on_host(const struct op *op)
{
    const struct process *process = op->member->process;
    return !op->end && (process->gpu_clock.clock < GPU_CLOCK_MARKS || !process->has_kernels);
}

// A kernel that starts beside another follows the latest start or end before its own start.
static void follow_latest_event(const struct lane *lane, struct log_entry *entry)
{
    int64_t latest = 0;
    for (unsigned back = 1; back <= MIN(FARTHEST_BACK, lane->entries->len); back++) {
        const struct log_entry *earlier = ENTRY(lane, lane->entries->len - back);
        bool has_ended = earlier->end <= entry->start;
        int64_t event = has_ended ? earlier->end : earlier->start;
        if (event > entry->start || event <= latest)
            continue;
        latest = event;
        entry->node.back = back;
        entry->node.after_start = !has_ended;
    }
    entry->node.delay = latest ? elapsed(latest, entry->start) : 0;
    if (!latest && lane->entries->len > 0) {
        entry->node.back = 1;
        entry->node.after_start = true;
    }
}

static void place_entry(const struct lane *lane, const struct op *op, struct log_entry *entry)
{
    struct node *node = &entry->node;
    float gap = elapsed(lane->frontier, entry->start);
    if (lane->on_host) {
        node->delay = node->host = fmaxf(gap - elapsed(lane->last_waited, op->waited), 0);
    } else if (gap >= 0) {
        // A host that is waiting for its own GPU is not what holds that GPU up.
        float busy =
            elapsed(lane->last_returned, op->entered) - elapsed(lane->last_waited, op->waited);
        float uncalled = fminf(elapsed(lane->frontier, op->entered), busy);
        node->delay = gap;
        node->host = CLAMP(uncalled, 0, gap);
    } else if (node->joined || (op->queue != lane->frontier_queue && -gap > CLOCK_SLACK)) {
        follow_latest_event(lane, entry);
    }
}

void pace_observe_op(struct pace *pace, struct op *op)
{
    struct lane *lane = lane_for(pace, op->member->rank);
    bool on_host = is_on_host(op);
    struct log_entry entry = {.start = on_host ? op->entered : op->start,
                              .end = on_host ? op->returned : op->end};
    if (entry.start <= 0 || entry.end < entry.start) {
        // An operation with nothing to move launches no kernel.
        lane->lost_some |= op->count != 0 && op->member->comm->size > 1;
        return;
    }
    entry.is_spoiled = lane->lost_some || (lane->frontier && on_host != lane->on_host);
    lane->lost_some = false;
    lane->on_host = on_host;
    const struct log_entry *last = lane->entries->len ? ENTRY(lane, lane->entries->len - 1) : NULL;
    entry.node =
        (struct node){.duration = elapsed(entry.start, entry.end),
                      .kind = hash_mix(hash_mix(op->operation, op->member->comm->size), on_host),
                      .operation = op->operation,
                      .joined = last && op->order == lane->last_order && entry.end == last->end,
                      .is_bulk = op_bytes(op) >= SMALLEST_BULK};
    if (lane->frontier)
        place_entry(lane, op, &entry);
    if (entry.end > lane->frontier) {
        lane->frontier = entry.end;
        lane->frontier_queue = op->queue;
    }
    lane->last_returned = MAX(op->entered, op->returned);
    lane->last_waited = op->waited;
    lane->last_order = op->order;
    pace->has_bulk |= entry.node.is_bulk;
    op->serial = lane->first_serial + lane->entries->len;
    op->is_logged = true;
    g_array_append_val(lane->entries, entry);
    if (lane->entries->len >= pace->capacity)
        cutting_run(pace, false);
}

static struct route *route_for(struct pace *pace, const struct channel *channel)
{
    struct route *route = g_hash_table_lookup(pace->routes, channel);
    if (route)
        return route;
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < channel->traced; i++)
        g_hash_table_add(hosts, channel->parties[i].member->process->host);
    route = g_new0(struct route, 1);
    *route = (struct route){.channel = channel, .hosts = g_hash_table_size(hosts)};
    g_hash_table_insert(pace->routes, (void *)channel, route);
    return route;
}

static bool is_source(const struct op *op)
{
    bool is_root = op->peer == op->member->record.rank;
    switch (op->operation) {
    case OPERATION_BROADCAST:
    case OPERATION_SCATTER:
        return is_root;
    case OPERATION_REDUCE:
    case OPERATION_GATHER:
        return !is_root;
    default:
        return op->operation != OPERATION_RECEIVE;
    }
}

// Those that take data wait for its sources. A source waits too only if buffers cannot hold the
// data.
static void set_dependencies(const struct match *match, struct gathering *gathering,
                             struct log_entry *const *entries)
{
    bool blocks = gathering->bytes > LARGEST_EAGER;
    for (unsigned i = 0; i < match->ops->len; i++)
        blocks |= entries[i] && is_source(MATCH_OP(match, i)) &&
                  entries[i]->node.duration > EVIDENT_WAIT * gathering->shortest + CLOCK_SLACK;
    blocks |= operation_synchronises(MATCH_OP(match, 0)->operation);
    for (unsigned i = 0; i < match->ops->len; i++) {
        if (!entries[i])
            continue;
        entries[i]->node.gives = blocks || is_source(MATCH_OP(match, i));
        entries[i]->node.takes = blocks || !is_source(MATCH_OP(match, i));
    }
}

// A server's driver waits for requests, and then tells the others. That wait is nobody's work.
static void leave_out_idling(const struct match *match, struct log_entry *const *entries)
{
    float idle = 0;
    for (unsigned i = 0; i < match->ops->len; i++)
        if (entries[i] && !entries[i]->node.is_bulk && is_source(MATCH_OP(match, i)))
            idle = entries[i]->node.host;
    for (unsigned i = 0; i < match->ops->len; i++) {
        if (!entries[i])
            continue;
        entries[i]->node.delay -= fminf(idle, entries[i]->node.host);
        entries[i]->node.host -= fminf(idle, entries[i]->node.host);
    }
}

void pace_observe_match(struct pace *pace, const struct channel *channel, const struct match *match)
{
    unsigned count = match->ops->len;
    struct gathering *gathering = g_malloc(sizeof *gathering + count * sizeof(struct attendee));
    *gathering = (struct gathering){.route = route_for(pace, channel),
                                    .shortest = INFINITY,
                                    .bytes = op_bytes(MATCH_OP(match, 0))};
    g_autofree struct log_entry **entries = g_new0(struct log_entry *, count);
    for (unsigned i = 0; i < count; i++) {
        const struct op *op = MATCH_OP(match, i);
        struct lane *lane = lane_for(pace, op->member->rank);
        uint32_t serial = op->serial, index = serial - lane->first_serial;
        if (!op->is_logged || index >= lane->entries->len)
            continue;
        struct log_entry *entry = entries[i] = ENTRY(lane, index);
        int64_t cut = member_cut_off(op->member);
        entry->gathering = gathering;
        entry->is_spoiled |= (int)count < channel->traced || (cut && entry->end >= cut);
        gathering->shortest = fminf(gathering->shortest, entry->node.duration);
        gathering->attendees[gathering->size++] = (struct attendee){lane, serial};
    }
    if (gathering->bytes >= SMALLEST_BULK)
        gathering->route->operations |= 1U << MATCH_OP(match, 0)->operation;
    if (MATCH_OP(match, 0)->operation == OPERATION_BROADCAST)
        leave_out_idling(match, entries);
    set_dependencies(match, gathering, entries);
    if (!(gathering->references = gathering->size))
        g_free(gathering);
}

void pace_conclude(struct pace *pace)
{
    cutting_run(pace, true);
}
