// What a dump says of its rank: which it is, and its process groups.
#include <string.h>
#include <sys/stat.h>

#include "analyzers/model/job.h"
#include "analyzers/read/document.h"
#include "analyzers/read/problems.h"
#include "analyzers/read/recorder.h"
#include "analyzers/read/torch_terms.h"

enum {
    LONGEST_NAME = 200
};

static void free_seat(struct seat *seat)
{
    g_free(seat->name);
    g_free(seat);
}

static void clear_set(void *set)
{
    g_ptr_array_unref(((struct dump_set *)set)->notes);
}

void dump_free(struct dump *dump)
{
    if (dump->set)
        g_rc_box_release_full(dump->set, clear_set);
    g_array_unref(dump->entries);
    g_array_unref(dump->statuses);
    g_ptr_array_unref(dump->seats);
    g_ptr_array_unref(dump->lines);
    g_ptr_array_unref(dump->sites);
    g_free(dump->nccl_version);
    g_free(dump->path);
    g_free(dump);
}

// The members of a group, given as a list or, as PyTorch writes them, as the text of one.
static GArray *members_of(const struct value *config)
{
    const struct value *ranks = value_get(config, "ranks");
    GArray *members = g_array_new(false, false, sizeof(int64_t));
    for (size_t i = 0; i < MIN(value_length(ranks), MAX_RANKS); i++)
        g_array_append_vals(members, (int64_t[]){value_integer(value_item(ranks, i), -1)}, 1);
    g_autofree char *text = value_dup_text(ranks, TREE_MAX_BYTES);
    torch_ranks(text, members);
    return members;
}

// The only rank that is in all of the dump's groups, or -1.
static int64_t common_member(const GPtrArray *groups)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    intptr_t listed = 0, common = 0;
    int64_t found = -1;
    EACH (GArray, members, groups) {
        if (members->len == 0)
            continue;
        common = 0;
        for (unsigned i = 0; i < members->len; i++) {
            int64_t rank = g_array_index(members, int64_t, i);
            if (rank < 0 || rank >= MAX_RANKS ||
                g_hash_table_lookup(counts, KEY(rank)) != KEY(listed))
                continue;
            g_hash_table_insert(counts, KEY(rank), KEY(listed + 1));
            common++;
            found = rank;
        }
        listed++;
    }
    return common == 1 ? found : -1;
}

// A dump does not hold its rank. PyTorch puts it at the end of the file's name.
static int64_t rank_in_name(const char *path)
{
    const char *patterns[] = {".*rank[-_ =]?(\\d+)", "(\\d+)\\D*$"};
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *digits = NULL;
    for (unsigned i = 0; !digits && i < G_N_ELEMENTS(patterns); i++) {
        g_autoptr(GRegex) regex = g_regex_new(patterns[i], G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(regex, name, 0, &match))
            digits = g_match_info_fetch(match, 1);
    }
    gint64 rank;
    return digits && g_ascii_string_to_signed(digits, 10, 0, MAX_RANKS - 1, &rank, NULL) ? rank
                                                                                         : -1;
}

static int64_t find_rank(const char *path, const GPtrArray *groups)
{
    int64_t rank = rank_in_name(path);
    EACH (GArray, members, groups)
        if (members->len > 0 && torch_place(members, rank) < 0)
            return common_member(groups);
    return rank;
}

struct seat *dump_seat(struct dump *dump, GHashTable *index, const struct value *name)
{
    struct seat *seat = g_hash_table_lookup(index, KEY(name->hash));
    if (seat)
        return seat;
    seat = g_new(struct seat, 1);
    *seat = (struct seat){
        .name = value_dup_text(name, LONGEST_NAME), .id = dump->seats->len + 1, .pg_id = -1};
    gint64 serial;
    seat->serial =
        g_ascii_string_to_signed(seat->name, 10, 0, INT32_MAX, &serial, NULL) ? serial : -1;
    g_ptr_array_add(dump->seats, seat);
    g_hash_table_insert(index, KEY(name->hash), seat);
    return seat;
}

static size_t map_size(const struct value *map)
{
    return map && map->kind == VALUE_MAP ? map->size : 0;
}

static bool read_groups(struct dump *dump, GHashTable *index, const struct value *config)
{
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (size_t i = 1; i < map_size(config); i += 2)
        g_ptr_array_add(groups, members_of(config->items[i]));
    dump->rank = find_rank(dump->path, groups);
    for (size_t i = 0; dump->rank >= 0 && i < groups->len; i++) {
        const GArray *members = groups->pdata[i];
        if (members->len == 0)
            continue;
        struct seat *seat = dump_seat(dump, index, config->items[2 * i]);
        seat->rank = torch_place(members, dump->rank);
        seat->size = members->len;
    }
    return dump->rank >= 0;
}

static int by_pg_id(const void *left, const void *right)
{
    return COMPARE(((const struct status *)left)->pg_id, ((const struct status *)right)->pg_id);
}

static void read_statuses(struct dump *dump, const struct value *all)
{
    for (size_t i = 1; i < map_size(all); i += 2) {
        const struct value *row = all->items[i];
        struct status status = {value_integer(all->items[i - 1], -1),
                                value_integer(value_get(row, "last_enqueued_collective"), -1),
                                value_integer(value_get(row, "last_completed_collective"), -1)};
        if (status.pg_id >= 0 && status.completed < FOREVER / 4)
            g_array_append_val(dump->statuses, status);
    }
    g_array_sort(dump->statuses, by_pg_id);
}

const struct status *dump_status(const struct dump *dump, int64_t pg_id)
{
    const struct status wanted = {.pg_id = pg_id};
    return dump->statuses->len ? bsearch(&wanted, dump->statuses->data, dump->statuses->len,
                                         sizeof wanted, by_pg_id)
                               : NULL;
}

static struct dump *dump_new(const char *path, const struct value *root)
{
    struct dump *dump = g_new0(struct dump, 1);
    dump->path = g_strdup(path);
    dump->entries = g_array_new(false, false, sizeof(struct entry));
    dump->statuses = g_array_new(false, false, sizeof(struct status));
    dump->seats = g_ptr_array_new_with_free_func((GDestroyNotify)free_seat);
    dump->lines = g_ptr_array_new_with_free_func(g_free);
    dump->sites = g_ptr_array_new_with_free_func(g_free);
    dump->nccl_version = value_dup_text(
        value_get(root, "nccl_version") ?: value_get(root, "comm_lib_version"), LONGEST_NAME);
    struct stat file;
    if (stat(path, &file) == 0 && file.st_mtime > 0 && file.st_mtime < FOREVER / 2 / SECOND)
        dump->saved = file.st_mtim.tv_sec * SECOND + file.st_mtim.tv_nsec;
    return dump;
}

// NULL if the dump can be used.
static const char *objection_to(const struct value *root, bool *is_dump)
{
    const struct value *config = value_get(root, "pg_config");
    const struct value *entries = value_get(root, "entries") ?: root;
    *is_dump = config || value_get(value_item(entries, 0), "time_created_ns");
    if (!*is_dump)
        return "is not a Laggard trace or a Flight Recorder dump, nor a PyTorch profile";
    if (!config)
        return "is a dump from a PyTorch too old to list its process groups";
    if (map_size(config) > 2 * (size_t)MAX_GROUPS ||
        map_size(value_get(root, "pg_status")) > 2 * (size_t)MAX_GROUPS)
        return "is refused: it is over the limit of 4,096 process groups";
    return NULL;
}

static struct dump *dump_from(const char *path, const struct value *root, GPtrArray *problems)
{
    struct dump *dump = dump_new(path, root);
    g_autoptr(GHashTable) index = g_hash_table_new(NULL, NULL);
    if (!read_groups(dump, index, value_get(root, "pg_config"))) {
        problems_add(problems, "%s does not say which rank it is from: end its name with the rank.",
                     path);
        dump_free(dump);
        return NULL;
    }
    read_statuses(dump, value_get(root, "pg_status"));
    dump_read_entries(dump, index, value_get(root, "entries"));
    if (dump->has_unreadable)
        problems_add(problems, "%s has entries with no process group, name or time.", path);
    return dump;
}

struct dump *dump_read(const char *path, bool unrelated, GPtrArray *problems)
{
    struct tree *tree = document_read(path);
    bool may_be_dump = rank_in_name(path) >= 0 || document_kind(path) == DOCUMENT_PICKLE;
    const char *objection = tree->refusal ?: objection_to(tree->root, &may_be_dump);
    struct dump *dump = objection ? NULL : dump_from(path, tree->root, problems);
    if (objection && (may_be_dump || !unrelated))
        problems_add(problems, "%s %s.", path, objection);
    tree_free(tree);
    return dump;
}
