// Ranks start and stop profiling at different operations. Each is cut to one unbroken stretch in
// which every operation has all its partners, so an edge looks like no fault, and no wait for a
// partner that was left out looks like work.
#include "analyzers/model/job.h"
#include "analyzers/read/profile_pairing.h"
#include "tracer/format/hash.h"

#define LEAST_SHARE_KEPT 0.25

// A group's collectives, or the messages from one of its ranks to another.
struct lane {
    int size;
    int first, beyond; // the calls that are kept, as the first run counts them
    int merit;         // how well it can relate ranks
    bool is_doubtful;
    struct run_of_calls runs[];
};

struct window {
    GPtrArray *profiles;
    struct bearing *bearings; // by rank
    GPtrArray *lanes;
    GHashTable *by_key;
};

#define EACH_RUN(run, lane)                                                                        \
    for (struct run_of_calls *run = (lane)->runs; (run) < (lane)->runs + (lane)->size; (run)++)

static void free_lane(struct lane *lane)
{
    EACH_RUN(run, lane)
    g_clear_pointer(&run->calls, g_ptr_array_unref);
    g_free(lane);
}

// Leaves out a kernel, and the shorter side of it.
static void cut_at(struct profile *profile, unsigned kernel)
{
    if (2 * kernel < profile->kernels->len)
        profile->first = MAX(profile->first, kernel + 1);
    else
        profile->beyond = MIN(profile->beyond, kernel);
}

static void add_to_lane(struct window *window, struct profile *profile, struct profile_call *call)
{
    const struct profile_group *group = call->group;
    bool is_message = profile_call_is_message(call), sends = call->operation == OPERATION_SEND;
    void *ends = channel_key(sends ? group->rank : call->peer, sends ? call->peer : group->rank);
    void *key = KEY(hash_mix(group->key, is_message ? (intptr_t)ends : -1));
    int size = is_message ? 2 : group->size, place = is_message ? !sends : group->rank;
    struct lane *lane = g_hash_table_lookup(window->by_key, key);
    if (!lane) {
        lane = g_malloc0(sizeof *lane + size * sizeof *lane->runs);
        lane->size = size;
        g_hash_table_insert(window->by_key, key, lane);
        g_ptr_array_add(window->lanes, lane);
    }
    struct run_of_calls *run = lane->size == size ? &lane->runs[place] : NULL;
    if (!run || (run->profile && run->profile != profile)) {
        cut_at(profile, call->kernel);
        return;
    }
    if (!run->profile)
        *run =
            (struct run_of_calls){profile, &window->bearings[profile->rank], g_ptr_array_new(), 0};
    g_ptr_array_add(run->calls, call);
    lane->is_doubtful |= group->inferred && profile->has_subgroups;
    if (operation_synchronises(call->operation))
        lane->merit =
            MAX(lane->merit, (int)run->calls->len + (call->sequence >= 0 ? PROFILE_MAX_EVENTS : 0));
}

static void add_profile(struct window *window, struct profile *profile)
{
    for (unsigned kernel = 0, i = 0; kernel < profile->kernels->len; kernel++) {
        if (i == profile->calls->len || PROFILE_CALL(profile, i)->kernel != kernel)
            cut_at(profile, kernel);
        while (i < profile->calls->len && PROFILE_CALL(profile, i)->kernel == kernel)
            add_to_lane(window, profile, PROFILE_CALL(profile, i++));
    }
}

static void relate(struct window *window, struct bearing kept, struct bearing merged,
                   const struct pairing *pairing)
{
    for (unsigned i = 0; kept.family != merged.family && i < window->profiles->len; i++) {
        struct bearing *own = &window->bearings[i];
        if (own->family == merged.family)
            *own = (struct bearing){kept.family, own->clock - pairing->lead,
                                    own->step - pairing->step_gap,
                                    own->error + merged.error + kept.error + pairing->error};
    }
}

static bool pair_lane(struct window *window, struct lane *lane)
{
    EACH_RUN(run, lane)
    if (!run->profile || lane->is_doubtful)
        return false;
    lane->beyond = lane->runs->calls->len;
    for (struct run_of_calls *run = lane->runs + 1; run < lane->runs + lane->size; run++) {
        struct pairing pairing;
        if (!pairing_find(lane->runs, run, &pairing))
            return false;
        run->shift = pairing.shift;
        lane->first = MAX(lane->first, -run->shift);
        lane->beyond = MIN(lane->beyond, (int)run->calls->len - run->shift);
        if (lane->merit > 0)
            relate(window, *lane->runs->bearing, *run->bearing, &pairing);
    }
    return lane->first < lane->beyond;
}

static void give_up(struct lane *lane)
{
    EACH_RUN(run, lane)
    for (unsigned i = 0; run->profile && i < run->calls->len; i++)
        cut_at(run->profile, RUN_CALL(run, i)->kernel);
    lane->is_doubtful = true;
}

// Makes the lane and its ranks agree on what is kept. False if they already did.
static bool trim(struct lane *lane)
{
    bool changed = false;
    EACH_RUN(run, lane)
    {
        const struct profile *profile = run->profile;
        while (lane->first < lane->beyond &&
               RUN_CALL(run, lane->first + run->shift)->kernel < profile->first)
            lane->first++;
        while (lane->first < lane->beyond &&
               RUN_CALL(run, lane->beyond - 1 + run->shift)->kernel >= profile->beyond)
            lane->beyond--;
    }
    EACH_RUN(run, lane)
    {
        struct profile *profile = run->profile;
        unsigned before = lane->first + run->shift, after = lane->beyond + run->shift;
        unsigned first = before > 0 ? RUN_CALL(run, before - 1)->kernel + 1 : 0;
        unsigned beyond = after < run->calls->len ? RUN_CALL(run, after)->kernel : UINT_MAX;
        changed |= first > profile->first || beyond < profile->beyond;
        profile->first = MAX(profile->first, first);
        profile->beyond = MIN(profile->beyond, beyond);
    }
    return changed;
}

// An operation that completed was no mismatch, whatever sizes PyTorch gave for it.
static void forget_differing_sizes(struct lane *lane)
{
    for (int i = lane->first; i < lane->beyond; i++) {
        const struct profile_call usual = *RUN_CALL(lane->runs, i);
        bool differ = false;
        EACH_RUN(run, lane)
        differ |= RUN_CALL(run, i + run->shift)->count != usual.count ||
                  RUN_CALL(run, i + run->shift)->datatype != usual.datatype;
        if (!differ)
            continue;
        EACH_RUN(run, lane)
        RUN_CALL(run, i + run->shift)->count = NOT_RECORDED;
    }
}

static int by_merit(const void *left, const void *right)
{
    return COMPARE((*(struct lane *const *)right)->merit, (*(struct lane *const *)left)->merit);
}

static bool keeps_enough(GPtrArray *profiles)
{
    double kept = 0, all = 0;
    EACH (struct profile, profile, profiles) {
        if (profile->first >= profile->beyond)
            return false;
        kept += profile->beyond - profile->first;
        all += profile->kernels->len;
    }
    return kept >= LEAST_SHARE_KEPT * all;
}

bool profiles_find_window(GPtrArray *profiles)
{
    g_autofree struct bearing *bearings = g_new0(struct bearing, profiles->len);
    g_autoptr(GPtrArray) lanes = g_ptr_array_new_with_free_func((GDestroyNotify)free_lane);
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    struct window window = {profiles, bearings, lanes, by_key};
    EACH (struct profile, profile, profiles) {
        bearings[profile->rank].family = profile->rank;
        add_profile(&window, profile);
    }
    g_ptr_array_sort(lanes, by_merit);
    EACH (struct lane, lane, lanes)
        if (!pair_lane(&window, lane))
            give_up(lane);
    for (bool changed = true; changed;) {
        changed = false;
        EACH (struct lane, lane, lanes)
            changed |= !lane->is_doubtful && trim(lane);
    }
    if (!keeps_enough(profiles))
        return false;
    EACH (struct lane, lane, lanes)
        if (!lane->is_doubtful)
            forget_differing_sizes(lane);
    return true;
}
