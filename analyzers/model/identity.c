#include "analyzers/model/identity.h"

#include "tracer/format/hash.h"

// The parent of a grow, by the key of the id that its new ranks were given.
struct invitation {
    struct member *parent;
    int64_t occurrence;
};

static uint64_t derive(uint64_t from, int64_t origin, int64_t key, int64_t occurrence)
{
    return from ? hash_mix(hash_mix(hash_mix(from, origin), key), occurrence) | 1 : 0;
}

static uint64_t work_out(const struct member *member, GHashTable *invitations)
{
    const struct record_comm *record = &member->record;
    const struct invitation *invitation;
    switch (record->origin) {
    case ORIGIN_UNIQUE_ID:
        return derive(1, record->origin, record->key, record->occurrence);
    case ORIGIN_LOCAL:
        return derive(member->process->source->process, record->origin, 0, record->occurrence);
    case ORIGIN_JOIN:
        invitation = g_hash_table_lookup(invitations, KEY(record->key));
        return invitation
                   ? derive(invitation->parent->identity, ORIGIN_GROW, 0, invitation->occurrence)
                   : 0;
    default:
        return derive(member->parent ? member->parent->identity : 0, record->origin, record->key,
                      record->occurrence);
    }
}

static void collect_invitations(const struct process *process, GHashTable *invitations)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->grow_ids);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct record_grow_id *id = value;
        struct member *parent = g_hash_table_lookup(process->member_ids, KEY(id->comm));
        if (!parent)
            continue;
        struct invitation *invitation = g_new(struct invitation, 1);
        *invitation = (struct invitation){parent, id->occurrence};
        g_hash_table_insert(invitations, KEY(id->key), invitation);
    }
}

void identity_assign(GPtrArray *processes)
{
    g_autoptr(GHashTable) invitations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    EACH (struct process, process, processes)
        collect_invitations(process, invitations);
    // A joiner depends on another process, which may itself have joined.
    for (bool progress = true; progress;) {
        progress = false;
        EACH (struct process, process, processes)
            EACH (struct member, member, process->members)
                if (!member->identity && (member->identity = work_out(member, invitations)))
                    progress = true;
    }
}
