// Which rank a profile is from, and its process groups.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/profile.h"
#include "analyzers/read/torch_terms.h"
#include "tracer/format/hash.h"

struct profile_group *profile_group(struct profile *profile, const char *name)
{
    g_autofree char *short_name = g_strndup(name, PROFILE_LONGEST_NAME);
    struct profile_group *group = g_hash_table_lookup(profile->groups_by_name, short_name);
    if (group || profile->groups->len == PROFILE_MAX_GROUPS)
        return group;
    group = g_new(struct profile_group, 1);
    // The first communicator is the whole job's, which ties its profiles together.
    *group = (struct profile_group){.name = g_steal_pointer(&short_name),
                                    .id = profile->groups->len + 2,
                                    .members = g_array_new(false, false, sizeof(int64_t))};
    g_ptr_array_add(profile->groups, group);
    g_hash_table_insert(profile->groups_by_name, group->name, group);
    return group;
}

// Events give a list as text, and leave out the middle of one of over 30 ranks. If such ranks are
// evenly spaced, the first two and the size stand for all.
static void read_members(struct profile_group *group, const json_t *ranks, int64_t size)
{
    GArray *members = group->members;
    if (members->len > 0)
        return;
    for (size_t i = 0; i < MIN(json_array_size(ranks), MAX_RANKS); i++)
        g_array_append_vals(members, (int64_t[]){json_whole(json_array_get(ranks, i), MAX_RANKS)},
                            1);
    torch_ranks(json_string_value(ranks) ?: "", members);
    if (!strstr(json_string_value(ranks) ?: "", "..."))
        return;
    const int64_t *listed = (int64_t *)members->data;
    bool even = members->len > 2 && size > 2;
    int64_t stride = even ? CLAMP(listed[1] - listed[0], 1, MAX_RANKS) : 0;
    for (unsigned i = 1; even && i < members->len; i++)
        even = listed[i] - listed[0] == stride * (i + 1 < members->len ? i : size - 1);
    group->size = even && listed[0] < MAX_RANKS ? (int)size : 0;
    g_array_set_size(members, group->size ? 2 : 0);
}

struct profile_group *profile_group_in(struct profile *profile, const json_t *arguments)
{
    const char *name = json_text_at(arguments, "Process Group Name");
    struct profile_group *group = *name ? profile_group(profile, name) : NULL;
    if (group)
        read_members(group, json_object_get(arguments, "Process Group Ranks"),
                     json_whole(json_object_get(arguments, "Group size"), MAX_RANKS));
    return group;
}

void profile_read_job(struct profile *profile, const json_t *distributed_info)
{
    profile->world_size =
        (int)json_whole(json_object_get(distributed_info, "world_size"), MAX_RANKS);
    profile->rank =
        (int)json_whole(json_object_get(distributed_info, "rank"), profile->world_size - 1);
    const char *version = json_text_at(distributed_info, "nccl_version");
    if (g_ascii_isdigit(*version) && !profile->nccl_version)
        profile->nccl_version = g_strndup(version, PROFILE_LONGEST_NAME);
    const json_t *configs = json_object_get(distributed_info, "pg_config");
    for (size_t i = 0; i < json_array_size(configs); i++) {
        const json_t *config = json_array_get(configs, i);
        int64_t size = json_whole(json_object_get(config, "pg_size"), MAX_RANKS);
        struct profile_group *group = profile_group(profile, json_text_at(config, "pg_name"));
        if (group)
            read_members(group, json_object_get(config, "ranks"), size);
        profile->has_subgroups |= size > 1 && size < profile->world_size &&
                                  strstr(json_text_at(config, "backend_config"), "nccl");
    }
}

void profile_seat(struct profile *profile, struct profile_group *group)
{
    const int64_t *members = (int64_t *)group->members->data;
    int64_t first = group->members->len ? members[0] : 0;
    group->rank = profile_place(group, profile->rank);
    group->size = group->size ?: (int)group->members->len;
    if (group->rank < 0 || group->size > profile->world_size)
        group->size = 0;
    // The groups that one split makes can share a name.
    group->key =
        hash_mix(hash_mix(hash_bytes(group->name, strlen(group->name)), first), group->size);
}

int profile_place(const struct profile_group *group, int64_t rank)
{
    if (group->inferred)
        return (int)rank;
    if (group->size <= (int)group->members->len)
        return torch_place(group->members, rank);
    const int64_t *listed = (int64_t *)group->members->data;
    int64_t stride = MAX(listed[1] - listed[0], 1), distance = rank - listed[0];
    return distance >= 0 && distance % stride == 0 && distance / stride < group->size
               ? (int)(distance / stride)
               : -1;
}
