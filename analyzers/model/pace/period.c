// Finds the period of a rank's calls. Layers, micro-batches, steps and evaluations all repeat, each
// inside the next. The step is the period of the rarest bulk reduction, which is the gradients'.
#include "analyzers/model/pace/log.h"
#include "analyzers/model/statistics.h"
#include "tracer/format/hash.h"

// The autocorrelation that a marker needs at its period.
#define REGULAR 0.6

enum {
    CONTEXT = 3,
    FEWEST_PERIODS = 3,
};

// Where one thing recurs in a sequence.
static GHashTable *recurrences_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

static void recurrences_add(GHashTable *table, uint64_t key, unsigned position)
{
    GArray *positions = g_hash_table_lookup(table, KEY(key));
    if (!positions)
        g_hash_table_insert(table, KEY(key),
                            positions = g_array_new(false, false, sizeof position));
    g_array_append_val(positions, position);
}

static unsigned position(const GArray *positions, unsigned index)
{
    return g_array_index(positions, unsigned, index);
}

static unsigned extent(const GArray *positions)
{
    return position(positions, positions->len - 1) - position(positions, 0);
}

// The lag at which these positions correlate with themselves, or 0 if they do not.
static unsigned lag_of(const GArray *positions)
{
    if (positions->len < FEWEST_PERIODS)
        return 0;
    unsigned count = positions->len - 1, alike = 0;
    g_autofree int64_t *lags = g_new(int64_t, count);
    for (unsigned i = 0; i < count; i++)
        lags[i] = position(positions, i + 1) - position(positions, i);
    int64_t lag = median(lags, count);
    for (unsigned i = 0; i < count; i++)
        alike += lags[i] == lag;
    return alike >= REGULAR * count && 2 * (alike + 1) * lag >= extent(positions) ? lag : 0;
}

static uint64_t family_of(const struct log_entry *entry)
{
    return hash_mix((uintptr_t)entry->gathering->route, entry->node.operation);
}

static int family_standing(const struct lane *lane, const GArray *family, bool of_messages)
{
    enum operation operation = ENTRY(lane, position(family, 0))->node.operation;
    if (family->len < FEWEST_PERIODS || 3 * extent(family) < lane->entries->len)
        return 0;
    if (is_message(operation) != of_messages)
        return 0;
    return operation == OPERATION_ALL_REDUCE || operation == OPERATION_REDUCE_SCATTER ? 2 : 1;
}

// Of operations of one kind on one route. NULL if none recurs through the log.
static const GArray *rarest_family(const struct lane *lane, GHashTable *families, bool of_messages)
{
    const GArray *best = NULL;
    int best_standing = 0;
    g_autoptr(GPtrArray) all = table_values(families);
    EACH (GArray, family, all) {
        int standing = family_standing(lane, family, of_messages);
        int order = COMPARE(standing, best_standing);
        if (best && !order)
            order =
                COMPARE(best->len, family->len) ?: COMPARE(position(family, 0), position(best, 0));
        if (order > 0) {
            best = family;
            best_standing = standing;
        }
    }
    return best;
}

// The latest bulk operations before that one, other than those much rarer than its own family.
static uint64_t context_of(const struct pace *pace, const struct lane *lane, GHashTable *families,
                           const GArray *family, unsigned index)
{
    uint64_t context = 0;
    for (unsigned found = 0, end = index - MIN(index, 8 * CONTEXT);
         index-- > end && found < CONTEXT;) {
        const struct log_entry *entry = ENTRY(lane, index);
        if (!entry->gathering || !entry_is_bulk(pace, entry))
            continue;
        const GArray *others = g_hash_table_lookup(families, KEY(family_of(entry)));
        if (2 * others->len < family->len)
            continue;
        context = hash_mix(context, family_of(entry));
        found++;
    }
    return context;
}

static float gap_after(const struct lane *lane, const GArray *family, unsigned index)
{
    return elapsed(ENTRY(lane, position(family, index))->end,
                   ENTRY(lane, position(family, index + 1))->start);
}

// The rarest marker that recurs regularly, as places in the family.
static GArray *rarest_marker(GHashTable *markers, const GArray *family, unsigned *period)
{
    GArray *best = NULL;
    g_autoptr(GPtrArray) all = table_values(markers);
    EACH (GArray, marker, all) {
        unsigned lag = lag_of(marker);
        if (!lag || 2 * (extent(marker) + lag) < family->len || lag < *period)
            continue;
        if (!best || lag > *period ||
            (COMPARE(marker->len, best->len) ?: COMPARE(position(best, 0), position(marker, 0))) >
                0) {
            best = marker;
            *period = lag;
        }
    }
    return best;
}

// A step ends with the reduction after which the next is longest in coming.
static unsigned phase_of_end(const struct lane *lane, const GArray *family, const GArray *marker,
                             unsigned period)
{
    unsigned best = 0, count = marker->len - 1;
    double longest = -1;
    g_autofree double *gaps = g_new(double, count);
    for (unsigned phase = 0; phase < period; phase++) {
        for (unsigned i = 0; i < count; i++)
            gaps[i] = gap_after(lane, family, MIN(position(marker, i) + phase, family->len - 2));
        double gap = median_of_reals(gaps, count);
        if (gap > longest) {
            longest = gap;
            best = phase;
        }
    }
    return best;
}

static void add_cuts(const struct lane *lane, const GArray *family, const GArray *marker,
                     unsigned period, GArray *cuts)
{
    unsigned phase = phase_of_end(lane, family, marker, period);
    // A disturbed context hides a marker, and the period then says where it was.
    for (unsigned i = 0, next = (position(marker, 0) + phase) % period; next < family->len;) {
        unsigned cut = position(family, next) + 1, last = next;
        g_array_append_val(cuts, cut);
        while (i < marker->len && position(marker, i) + phase <= last + period / 2)
            i++;
        next = last + period;
        if (i < marker->len && position(marker, i) + phase < next + period)
            next = position(marker, i) + phase;
    }
}

static void cut_at_markers(const struct pace *pace, const struct lane *lane, GHashTable *families,
                           const GArray *family, GArray *cuts, unsigned *period)
{
    g_autoptr(GHashTable) markers = recurrences_new();
    for (unsigned i = 0; i < family->len; i++) {
        const struct log_entry *entry = ENTRY(lane, position(family, i));
        // Evaluation sends the same messages in another order.
        uint64_t context = is_message(entry->node.operation)
                               ? 0
                               : context_of(pace, lane, families, family, position(family, i));
        recurrences_add(markers, hash_mix(context, MIN(entry->gathering->bytes, 0x1p62F)), i);
    }
    *period = 0;
    g_array_set_size(cuts, 0);
    const GArray *marker = rarest_marker(markers, family, period);
    if (marker)
        add_cuts(lane, family, marker, *period, cuts);
}

GArray *period_find_cuts(const struct pace *pace, const struct lane *lane)
{
    GArray *cuts = g_array_new(false, false, sizeof(unsigned));
    g_autoptr(GHashTable) families = recurrences_new();
    for (unsigned i = 0; i < lane->entries->len; i++)
        if (ENTRY(lane, i)->gathering && entry_is_bulk(pace, ENTRY(lane, i)))
            recurrences_add(families, family_of(ENTRY(lane, i)), i);
    const GArray *family = rarest_family(lane, families, false);
    const GArray *messages = rarest_family(lane, families, true);
    unsigned period = 0;
    if (family)
        cut_at_markers(pace, lane, families, family, cuts, &period);
    // With one replica there are no gradients to reduce, and a pipeline's messages are the rarest.
    if (messages && (!family || (period <= 1 && 2 * messages->len <= family->len)))
        cut_at_markers(pace, lane, families, messages, cuts, &period);
    rhythm_join_cuts(lane, cuts, period == 1);
    return cuts;
}
