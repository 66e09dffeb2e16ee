// Which profiles show the same window of one job, and what a report on them cannot say.
#include <inttypes.h>
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/problems.h"
#include "analyzers/read/profile.h"
#include "tracer/format/hash.h"

#define CLOCK_SLACK (60 * SECOND)
#define ADD_NOTE(set, ...) problems_add((set)->notes, __VA_ARGS__)

static int64_t begin_of(const struct profile *profile)
{
    return profile->base + PROFILE_KERNEL(profile, 0)->launched;
}

static int64_t end_of(const struct profile *profile)
{
    return profile->base + PROFILE_KERNEL(profile, profile->kernels->len - 1)->end;
}

static int by_begin(const void *left, const void *right)
{
    const struct profile *a = *(struct profile *const *)left, *b = *(struct profile *const *)right;
    return COMPARE(begin_of(a), begin_of(b)) ?: COMPARE(a->rank, b->rank) ?: strcmp(a->path, b->path);
}

static int by_rank(const void *left, const void *right)
{
    return COMPARE((*(struct profile *const *)left)->rank, (*(struct profile *const *)right)->rank);
}

static bool has_room(GPtrArray *members, const struct profile *profile)
{
    bool near = false;
    EACH (struct profile, member, members) {
        if (member->rank == profile->rank || member->world_size != profile->world_size)
            return false;
        near |= begin_of(profile) - CLOCK_SLACK <= end_of(member);
    }
    return near;
}

static void note_window(GPtrArray *members, struct profile_set *set)
{
    unsigned left_out = 0;
    bool inferred = false, lacks_launches = false;
    EACH (struct profile, profile, members) {
        left_out += profile->kernels->len - (profile->beyond - profile->first);
        lacks_launches |= profile->lacks_launches;
        EACH (struct profile_group, group, profile->groups)
            inferred |= group->inferred;
    }
    const struct profile *profile = members->pdata[0];
    int64_t first = NOT_RECORDED, last = NOT_RECORDED;
    for (unsigned i = profile->first; i < profile->beyond; i++) {
        last = MAX(last, PROFILE_KERNEL(profile, i)->step);
        first = first < 0 ? last : first;
    }
    g_autofree char *steps = first < 0 ? g_strdup("a window")
                             : first == last
                                 ? g_strdup_printf("step %" PRId64, first)
                                 : g_strdup_printf("steps %" PRId64 " to %" PRId64, first, last);
    ADD_NOTE(set,
             "PyTorch's profiler saw only %s of this job, and only kernels that finished: it shows "
             "no hang, crash or mismatch.",
             steps);
    if (left_out)
        ADD_NOTE(set,
                 "Only the stretch in which every operation has all its partners is used. Kernels "
                 "left out: %u.",
                 left_out);
    if (inferred && set->matched)
        ADD_NOTE(set, "Some kernels name no process group. They end together on all ranks, so they "
                      "are taken to be the whole job's.");
    if (lacks_launches)
        ADD_NOTE(set, "Some kernels' launches are not in the profiles, so a late host cannot be "
                      "told from a slow GPU.");
}

// NULL if the ranks can be compared.
static char *match(GPtrArray *members)
{
    int size = ((struct profile *)members->pdata[0])->world_size;
    if ((int)members->len < size)
        return g_strdup_printf("Only %u of %d ranks have a profile here, and they may have been "
                               "waiting for the others",
                               members->len, size);
    EACH (struct profile, profile, members)
        if (profile->has_several_devices)
            return g_strdup(
                "A process ran NCCL on several GPUs, whose ranks a profile does not give");
    if (profiles_find_window(members))
        return NULL;
    return g_strdup(
        "The profiles' operations cannot be matched with confidence: they show different steps, "
        "or lack events or the names of process groups");
}

static void complete_set(GPtrArray *members)
{
    struct profile_set *set = g_rc_box_new(struct profile_set);
    const struct profile *earliest = members->pdata[0];
    *set = (struct profile_set){.key = hash_mix(hash_mix(0, begin_of(earliest)), earliest->rank),
                                .began = begin_of(earliest),
                                .notes = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_sort(members, by_rank);
    EACH (struct profile, profile, members)
        profile->set = profile == members->pdata[0] ? set : g_rc_box_acquire(set);
    g_autofree char *doubt = match(members);
    set->matched = !doubt;

    if (doubt) {
        ADD_NOTE(set, "%s. Ranks are not compared, and nobody is blamed.", doubt);
        EACH (struct profile, profile, members) {
            profile->first = 0;
            profile->beyond = profile->kernels->len;
        }
    }
    note_window(members, set);
}

// Each rank's first profile goes with the others' first, unless they are a minute apart.
void profiles_assemble(GPtrArray *profiles)
{
    g_ptr_array_sort(profiles, by_begin);
    for (unsigned i = profiles->len; i-- > 1;) {
        const struct profile *before = profiles->pdata[i - 1], *profile = profiles->pdata[i];
        if (profile->rank == before->rank && begin_of(profile) == begin_of(before))
            profile_free(g_ptr_array_remove_index(profiles, i));
    }
    g_autoptr(GPtrArray) sets = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    EACH (struct profile, profile, profiles) {
        unsigned i = 0;
        while (i < sets->len && !has_room(sets->pdata[i], profile))
            i++;
        if (i == sets->len)
            g_ptr_array_add(sets, g_ptr_array_new());
        g_ptr_array_add(sets->pdata[i], profile);
    }
    EACH (GPtrArray, members, sets)
        complete_set(members);
}
