#include "analyzers/model/buffers/grants.h"

#include "analyzers/model/configuration.h"

enum {
    MAX_GRANTS = 16384,
    GRAPH_REGISTRATION_SINCE = 21900,
    // Before this, NCCL opens only the first segment of a buffer.
    SEGMENTS_SINCE = 22902,
    // Before this, a peer gets only the segments of an entry that its first transfer used.
    WHOLE_ENTRIES_SINCE = 23203,
};

struct grant {
    struct use *use; // its `whole` is the extent of NCCL's entry
    struct range mapping;
    enum share_kind how;
    bool supposed;
    struct deed freed;
};

static void free_grant(struct grant *grant)
{
    g_rc_box_release(grant->use);
    g_free(grant);
}

void grants_init(struct grants *grants, struct buffer_state *state)
{
    const char *value =
        g_hash_table_lookup(state->process->facts[FACT_SETTING], "NCCL_GRAPH_REGISTER");
    *grants = (struct grants){.state = state,
                              .list = g_ptr_array_new_with_free_func((GDestroyNotify)free_grant),
                              .version = configuration_nccl_version(state->process)};
    grants->graph_registration_is_off = value && *value && g_ascii_strtoll(value, NULL, 0) == 0 &&
                                        grants->version >= GRAPH_REGISTRATION_SINCE;
}

void grants_clear(struct grants *grants)
{
    g_ptr_array_unref(grants->list);
}

// A collective's peers are not known, so its grants may serve any peer.
static bool may_serve(const struct grant *grant, const struct use *use)
{
    return grant->use->op.member == use->op.member && grant->supposed == use->supposed &&
           (grant->use->peer == use->peer || grant->use->peer < 0 || use->peer < 0);
}

static bool was_gone(const struct grant *grant, const struct use *use)
{
    return grant->freed.time && grant->freed.time <= use->op.entered;
}

void grants_add(struct grants *grants, struct use *use, struct range mapping, enum share_kind how)
{
    use->shared = true;
    // NCCL would have used any entry that held the buffer, so it has dropped these.
    for (unsigned i = grants->list->len; i-- > 0;) {
        const struct grant *old = grants->list->pdata[i];
        if (may_serve(old, use) && range_holds(old->use->whole, use->whole) &&
            (was_gone(old, use) ||
             (old->use->peer == use->peer && old->how == how &&
              range_holds(use->whole, old->use->whole) && range_holds(mapping, old->mapping))))
            g_ptr_array_remove_index(grants->list, i);
    }
    if (grants->list->len == MAX_GRANTS)
        g_ptr_array_set_size(grants->list, 0);
    struct grant *grant = g_new(struct grant, 1);
    *grant = (struct grant){g_rc_box_acquire(use), mapping, how, use->supposed, {0}};
    g_ptr_array_add(grants->list, grant);
}

void grants_note_free(struct grants *grants, struct range range, const struct deed *deed)
{
    EACH (struct grant, grant, grants->list)
        if (!grant->freed.time && ranges_overlap(grant->mapping, range))
            grant->freed = *deed;
}

void grants_end(struct grants *grants, const struct member *member)
{
    for (unsigned i = grants->list->len; i-- > 0;)
        if (((struct grant *)grants->list->pdata[i])->use->op.member == member)
            g_ptr_array_remove_index(grants->list, i);
}

// A grant that holds the address, to memory that is still there.
static const struct grant *sound_grant_at(const struct grants *grants, const struct use *use,
                                          uint64_t address)
{
    EACH (struct grant, grant, grants->list)
        if (may_serve(grant, use) && !was_gone(grant, use) &&
            range_holds(grant->mapping, range_of(address, 1)))
            return grant;
    return NULL;
}

static bool is_covered(const struct grants *grants, const struct use *use)
{
    const struct grant *grant;
    for (uint64_t at = use->range.start; at < use->range.end; at = grant->mapping.end)
        if (!(grant = sound_grant_at(grants, use, at)))
            return false;
    return true;
}

static const struct grant *stale_grant(const struct grants *grants, const struct use *use)
{
    EACH (struct grant, grant, grants->list)
        if (may_serve(grant, use) && was_gone(grant, use) &&
            ranges_overlap(grant->mapping, use->range) &&
            range_holds(grant->use->whole, use->range))
            return grant;
    return NULL;
}

static const struct grant *peer_grant_in(const struct grants *grants, const struct use *use,
                                         struct range entry)
{
    EACH (struct grant, grant, grants->list)
        if (may_serve(grant, use) && !was_gone(grant, use) && grant->how == SHARE_WITH_PEER &&
            range_holds(entry, grant->mapping))
            return grant;
    return NULL;
}

// For a use that is not covered: the grant of another segment, which NCCL takes for the right one.
static const struct grant *misplaced_grant(const struct grants *grants, const struct use *use)
{
    if (!grants->version || grants->version >= WHOLE_ENTRIES_SINCE || !use->is_complete)
        return NULL;
    bool opens_one_segment = grants->version < SEGMENTS_SINCE;
    if (use->shared && !opens_one_segment)
        return NULL;
    if (use->is_explicit)
        return peer_grant_in(grants, use, use->whole);
    if (opens_one_segment)
        return peer_grant_in(grants, use, use->whole)
                   ? sound_grant_at(grants, use, use->range.start)
                   : NULL;
    EACH (struct grant, entry, grants->list) {
        const struct grant *grant = entry->use->op.member == use->op.member &&
                                            !was_gone(entry, use) && entry->use->segments > 1 &&
                                            range_holds(entry->use->whole, use->range)
                                        ? peer_grant_in(grants, use, entry->use->whole)
                                        : NULL;
        if (grant)
            return grant;
    }
    return NULL;
}

// What NCCL would have done, had it been allowed to register the buffer.
static void suppose_grants(struct grants *grants, struct use *use)
{
    if (!use->is_shareable || is_covered(grants, use) || stale_grant(grants, use) ||
        misplaced_grant(grants, use))
        return;
    struct range opened = use->whole;
    const struct mapping *first = address_space_at(&grants->state->space, opened.start);
    grants_add(grants, use, first && grants->version < SEGMENTS_SINCE ? first->range : opened,
               SHARE_WITH_PEER);
}

static void add_hazard(struct grants *grants, enum hazard_kind kind, struct use *use,
                       const struct grant *grant)
{
    // On most GPUs the sender writes into the receiver's buffer, and its own is never mapped.
    hazard_add(grants->state, &(struct hazard){.kind = kind,
                                               .prevented = use->supposed,
                                               .harmless = !use->is_output,
                                               .time = use->op.entered,
                                               .member = use->op.member,
                                               .range = use->range,
                                               .other_range = grant->mapping,
                                               .use = use,
                                               .other = grant->use,
                                               .release = grant->freed});
}

static void set_flags(const struct grants *grants, struct use *use)
{
    const struct grant *grant = sound_grant_at(grants, use, use->range.start);
    if (grant && grant->how == SHARE_WITH_PEER && (grant->use->peer == use->peer || use->shared))
        use->flags = use->is_output ? OUTPUT_OPEN : INPUT_OPEN;
    else if (!use->registered && use->is_complete && !use->is_shareable)
        use->flags = use->is_output ? OUTPUT_REFUSED : INPUT_REFUSED;
    use->flags |= use->supposed ? REGISTRATION_SUPPOSED : 0;
}

void grants_judge(struct grants *grants, struct use *use)
{
    use->supposed = !use->looked_up && !use->is_explicit && grants->graph_registration_is_off;
    if (use->supposed)
        suppose_grants(grants, use);
    else if (!use->looked_up && !use->is_explicit)
        return;
    bool covered = is_covered(grants, use);
    bool from_cache = !covered && !use->shared && !use->is_explicit;
    const struct grant *stale = from_cache && use->is_shareable ? stale_grant(grants, use) : NULL;
    const struct grant *misplaced = covered || stale ? NULL : misplaced_grant(grants, use);
    if (stale || misplaced)
        add_hazard(grants, stale ? HAZARD_STALE : HAZARD_SPLIT, use, stale ?: misplaced);
    use->registered = covered || stale || misplaced;
    set_flags(grants, use);
}
