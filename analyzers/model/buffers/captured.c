#include "analyzers/model/buffers/captured.h"

void captured_init(struct captured *captured, struct buffer_state *state)
{
    captured->state = state;
    captured->calls = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
}

void captured_clear(struct captured *captured)
{
    g_hash_table_unref(captured->calls);
}

bool captured_has(const struct captured *captured, int64_t call)
{
    return g_hash_table_contains(captured->calls, KEY(call));
}

void captured_add(struct captured *captured, struct use *use)
{
    captured->state->has_captures = true;
    GPtrArray *uses = g_hash_table_lookup(captured->calls, KEY(use->op.call));
    if (!uses)
        g_hash_table_insert(captured->calls, KEY(use->op.call),
                            uses = g_ptr_array_new_with_free_func(g_rc_box_release));
    g_ptr_array_add(uses, g_rc_box_acquire(use));
}

void captured_discard(struct captured *captured, int64_t call)
{
    g_hash_table_remove(captured->calls, KEY(call));
}

static gboolean is_of_capture(void *call, void *uses, void *capture)
{
    (void)call;
    return KEY(((struct use *)((GPtrArray *)uses)->pdata[0])->op.capture) == capture;
}

void captured_retire(struct captured *captured, int64_t capture)
{
    g_hash_table_foreach_remove(captured->calls, is_of_capture, KEY(capture));
}

void captured_note_free(struct captured *captured, struct range range, const struct deed *deed)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, captured->calls);
    for (void *uses; g_hash_table_iter_next(&each, NULL, &uses);)
        EACH (struct use, use, (GPtrArray *)uses)
            if (!use->freed.time && use->op.entered < deed->time &&
                ranges_overlap(use->range, range))
                use->freed = *deed;
}

// CUDA lets a job put other memory at a graph's addresses, but only at addresses that it holds.
static void judge_free(struct captured *captured, struct use *use, const struct op *op)
{
    struct use *now = use_new(captured->state, op, use->is_output, use->range, use->peer);
    bool is_gone =
        use->is_plain || now->is_plain || !now->segments || (use->is_complete && !now->is_complete);
    struct hazard hazard = {.kind = is_gone ? HAZARD_FREED_UNDER_GRAPH : HAZARD_REMAPPED,
                            .prevented = !is_gone && use->supposed,
                            .harmless = !is_gone && !use->is_output,
                            .time = op->entered,
                            .member = op->member,
                            .range = use->range,
                            .use = now,
                            .release = use->freed};
    if (is_gone || (now->identity != use->identity && use->registered && !use->is_explicit))
        hazard_add(captured->state, &hazard);
    g_rc_box_release(now);
    use->freed = (struct deed){0};
}

uint8_t captured_replay(struct captured *captured, const struct op *op)
{
    GPtrArray *uses = g_hash_table_lookup(captured->calls, KEY(op->call));
    uint8_t flags = 0;
    for (unsigned i = 0; uses && i < uses->len; i++) {
        struct use *use = uses->pdata[i];
        if (!use->op.graph) {
            int64_t captured_at = use->op.entered;
            use->op = *op;
            use->op.entered = captured_at;
        }
        if (use->freed.time)
            judge_free(captured, use, op);
        flags |= use->flags;
    }
    return flags;
}
