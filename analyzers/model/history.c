#include "analyzers/model/history.h"

#include "analyzers/model/code.h"
#include "analyzers/model/matching.h"
#include "tracer/format/hash.h"

enum {
    BUFFER_SLOTS = 64,
    MAX_LATER_MISMATCHES = 4,
};

// When a party last used each of its recent buffers. One that collides is forgotten.
struct buffer_uses {
    struct {
        uint32_t tag, number;
    } slots[BUFFER_SLOTS];
};

uint32_t history_at(const struct history *history, int64_t back)
{
    if (!history || back > MIN(history->count, HISTORY_LENGTH))
        return 0;
    return history->signatures[(history->count - back) % HISTORY_LENGTH];
}

bool history_is_starting(const struct history *history, const struct op *op)
{
    uint32_t signature = matching_signature(op);
    for (int64_t back = 1; history_at(history, back); back++)
        if (history_at(history, back) == signature)
            return false;
    return !history_at(history, HISTORY_LENGTH);
}

// Unlike an address, this can be compared between ranks. 0 if unknown.
static uint64_t reuse_distance(struct party *party, const struct op *op)
{
    if (!op->send && !op->receive)
        return 0;
    party->buffer_uses = party->buffer_uses ?: g_new0(struct buffer_uses, 1);
    uint64_t hash = hash_mix(hash_mix(0, op->send), op->receive);
    __auto_type slot = &party->buffer_uses->slots[(hash >> 32) % BUFFER_SLOTS];
    uint32_t distance = slot->tag == (uint32_t)hash ? (uint32_t)op->number - slot->number : 0;
    slot->tag = (uint32_t)hash;
    slot->number = (uint32_t)op->number;
    return distance;
}

// The index of a value that most of the known ones share, or -1.
static int find_majority(const uint64_t *values, unsigned count)
{
    int candidate = -1, lead = 0;
    for (unsigned i = 0; i < count; i++) {
        if (values[i] && lead == 0)
            candidate = (int)i;
        if (values[i])
            lead += values[i] == values[candidate] ? 1 : -1;
    }
    return lead > 0 ? candidate : -1;
}

static void note_drift(struct party *party, struct drift drift)
{
    int64_t number = drift.own.number;
    // A run of signs dates from its first, and a buffer says more than a site at the same place.
    if (!party->drift || number - party->drift->last > HISTORY_LENGTH ||
        party->drift->own.number == number) {
        party->drift = party->drift ?: g_new(struct drift, 1);
        *party->drift = drift;
    }
    party->drift->last = number;
}

static void compare(struct channel *channel, const struct match *match, enum sign sign,
                    const uint64_t *values)
{
    int most = find_majority(values, match->ops->len);
    for (unsigned i = 0; most >= 0 && i < match->ops->len; i++)
        if (values[i] && values[i] != values[most])
            note_drift(channel_party(channel, MATCH_OP(match, i)),
                       (struct drift){
                           .sign = sign,
                           .shift = sign == SIGN_BUFFER ? (int64_t)(values[most] - values[i]) : 0,
                           .own = *MATCH_OP(match, i),
                           .theirs = *MATCH_OP(match, most)});
}

static void look_for_drift(struct channel *channel, const struct match *match)
{
    unsigned count = match->ops->len;
    g_autofree uint64_t *sites = g_new(uint64_t, 2 * count);
    uint64_t *distances = sites + count;
    for (unsigned i = 0; i < count; i++) {
        const struct op *op = MATCH_OP(match, i);
        sites[i] = code_site_is_exact(op) ? code_site_identity(op) : 0;
        distances[i] = reuse_distance(channel_party(channel, op), op);
    }
    compare(channel, match, SIGN_SITE, sites);
    compare(channel, match, SIGN_BUFFER, distances);
}

static void record_aftermath(struct channel *channel, const struct match *match)
{
    int64_t place = match->number - g_array_index(channel->mismatch, struct op, 0).number;
    for (unsigned i = 0; place < SEQUENCE_LENGTH && i < match->ops->len; i++) {
        struct party *party = channel_party(channel, MATCH_OP(match, i));
        struct sequence *way = party->aftermath = party->aftermath ?: g_new0(struct sequence, 1);
        if (way->length == place)
            way->signatures[way->length++] = matching_signature(MATCH_OP(match, i));
    }
}

static void note_newcomers_to_mismatch(struct channel *channel, const struct match *match)
{
    unsigned count = match->ops->len;
    g_autofree uint64_t *signatures = g_new(uint64_t, count);
    for (unsigned i = 0; i < count; i++)
        signatures[i] = matching_signature(MATCH_OP(match, i));
    int most = find_majority(signatures, count);
    bool is_new = false;
    for (unsigned i = 0; most >= 0 && i < count; i++) {
        struct party *party = channel_party(channel, MATCH_OP(match, i));
        is_new |= signatures[i] != signatures[most] && !party->has_differed;
        party->has_differed |= signatures[i] != signatures[most];
    }
    if (!is_new || match->ops == channel->mismatch)
        return;
    GPtrArray **later = &channel->later_mismatches;
    *later = *later ?: g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    if ((*later)->len < MAX_LATER_MISMATCHES)
        g_ptr_array_add(*later, g_array_ref(match->ops));
}

void history_observe(struct channel *channel, const struct match *match)
{
    if (channel->last_mismatch == match->number)
        note_newcomers_to_mismatch(channel, match);
    if (channel->mismatch) {
        record_aftermath(channel, match);
        return;
    }
    // There can be a channel for each pair of ranks, and a pair has no majority.
    if (channel->source >= 0)
        return;
    struct history *history = channel->history = channel->history ?: g_new0(struct history, 1);
    // What one rank issued beyond the others is not yet known to agree.
    if (match->ops->len > 1 && (int)match->ops->len == channel->traced)
        history->signatures[history->count++ % HISTORY_LENGTH] =
            matching_signature(MATCH_OP(match, 0));
    if (match->ops->len > 2)
        look_for_drift(channel, match);
}
