#include "analyzers/read/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "analyzers/read/document.h"
#include "analyzers/read/problems.h"

enum {
    MAX_DEPTH = 4
};

struct inputs {
    GPtrArray *sources;
    GHashTable *by_process;
    GHashTable *known;   // the paths of the sources' segments
    GPtrArray *damage;   // where sources tell of their problems
    GPtrArray *problems; // and where this search does
    unsigned files;
    GPtrArray *others; // the paths of a folder's files that are no segments
    GPtrArray *dumps;  // NULL if other tools' files are not wanted
    GPtrArray *profiles;
};

static struct source *source_for(struct inputs *inputs, uint64_t process)
{
    struct source *source = g_hash_table_lookup(inputs->by_process, &process);
    if (source)
        return source;
    source = g_new0(struct source, 1);
    source->process = process;
    source->segments = g_array_new(false, false, sizeof(struct source_segment));
    source->problems = inputs->damage;
    g_hash_table_insert(inputs->by_process, &source->process, source);
    g_ptr_array_add(inputs->sources, source);
    return source;
}

// A file belongs to the process that its frames name, whatever it is called.
static void add_file(struct inputs *inputs, const char *path)
{
    inputs->files++;
    if (g_hash_table_contains(inputs->known, path))
        return;
    struct segment_reader reader = {.path = path, .problems = inputs->problems};
    if (segment_next_frame(&reader, UINT_MAX)) {
        struct source_segment segment = {g_strdup(path), reader.header.sequence};
        g_hash_table_add(inputs->known, segment.path);
        g_array_append_val(source_for(inputs, reader.header.process)->segments, segment);
    }
    segment_reader_clear(&reader);
}

static void add_folder(struct inputs *inputs, const char *folder, unsigned depth)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, &error);
    if (!listing)
        problems_add(inputs->problems, "%s.", error->message);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autofree char *lower = g_ascii_strdown(name, -1);
        if (g_str_has_suffix(lower, SEGMENT_SUFFIX) ||
            g_str_has_suffix(lower, SEGMENT_SUFFIX ".gz"))
            add_file(inputs, path);
        else if (!g_file_test(path, G_FILE_TEST_IS_DIR))
            g_ptr_array_add(inputs->others, g_steal_pointer(&path));
        else if (depth < MAX_DEPTH && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            add_folder(inputs, path, depth + 1);
    }
}

// False if the file is not of a kind that another tool's could be.
static bool add_import(struct inputs *inputs, const char *path, bool in_folder)
{
    if (!inputs->dumps || document_kind(path) == DOCUMENT_OTHER)
        return false;
    if (profile_read(path, inputs->profiles, inputs->problems)) {
        inputs->files++;
        return true;
    }
    unsigned known_problems = inputs->problems->len;
    struct dump *dump = dump_read(path, in_folder, inputs->problems);
    if (dump)
        g_ptr_array_add(inputs->dumps, dump);
    inputs->files += dump || !in_folder || inputs->problems->len > known_problems;
    return true;
}

static void add_imported_sources(struct inputs *inputs)
{
    dumps_assemble(inputs->dumps, inputs->problems);
    for (unsigned i = 0; i < inputs->dumps->len; i++) {
        struct dump *dump = inputs->dumps->pdata[i];
        // In the order of the ranks.
        source_for(inputs, (dump->set->key << 20) + dump->rank)->dump = dump;
    }
    profiles_assemble(inputs->profiles);
    for (unsigned i = 0; i < inputs->profiles->len; i++) {
        struct profile *profile = inputs->profiles->pdata[i];
        source_for(inputs, (profile->set->key << 20) + profile->rank)->profile = profile;
    }
}

static bool is_same_folder(const char *left, const char *right)
{
    char real_left[PATH_MAX], real_right[PATH_MAX];
    if (realpath(left, real_left) && realpath(right, real_right))
        return strcmp(real_left, real_right) == 0;
    // A process that was killed at once never made its folder.
    g_autofree char *plain_left = g_canonicalize_filename(left, NULL);
    g_autofree char *plain_right = g_canonicalize_filename(right, NULL);
    return strcmp(plain_left, plain_right) == 0;
}

static bool claim_spools(struct inputs *inputs, GPtrArray *spools, const char *path)
{
    bool claimed = false;
    for (unsigned i = spools->len; i-- > 0;) {
        struct spool *spool = spools->pdata[i];
        uint64_t process = spool->header->process;
        if (!g_hash_table_contains(inputs->by_process, &process) &&
            !is_same_folder(spool->directory, path))
            continue;
        struct source *source = source_for(inputs, process);
        if (!source->spool)
            source->spool = g_ptr_array_steal_index(spools, i);
        claimed = true;
    }
    return claimed;
}

static int by_sequence(const void *left, const void *right)
{
    const struct source_segment *a = left, *b = right;
    if (a->first_sequence != b->first_sequence)
        return a->first_sequence < b->first_sequence ? -1 : 1;
    return strcmp(a->path, b->path);
}

static int by_process(const void *left, const void *right)
{
    const struct source *const *a = left, *const *b = right;
    return ((*a)->process > (*b)->process) - ((*a)->process < (*b)->process);
}

static void add_path(struct inputs *inputs, GPtrArray *spools, const char *path)
{
    inputs->files = 0;
    g_ptr_array_set_size(inputs->others, 0);
    bool exists = g_file_test(path, G_FILE_TEST_EXISTS);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        add_folder(inputs, path, 1);
    else if (exists && !add_import(inputs, path, false))
        add_file(inputs, path);
    // A trace says more than any dump or profile beside it.
    if (claim_spools(inputs, spools, path) || inputs->files > 0)
        return;
    for (unsigned i = 0; i < inputs->others->len; i++)
        add_import(inputs, inputs->others->pdata[i], true);
    if (inputs->files == 0)
        problems_add(inputs->problems,
                     exists ? "%s holds no trace or Flight Recorder dump, and no profile. Did the "
                              "job call NCCL under laggard run?"
                            : "%s does not exist, or cannot be reached.",
                     path);
}

struct inputs *inputs_new(GPtrArray *problems)
{
    struct inputs *inputs = g_new(struct inputs, 1);
    *inputs =
        (struct inputs){.sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_free),
                        .by_process = g_hash_table_new(g_int64_hash, g_int64_equal),
                        .known = g_hash_table_new(g_str_hash, g_str_equal),
                        .damage = problems,
                        .profiles = g_ptr_array_new(),
                        .others = g_ptr_array_new_with_free_func(g_free)};
    return inputs;
}

void inputs_free(struct inputs *inputs)
{
    g_ptr_array_unref(inputs->sources);
    g_hash_table_unref(inputs->by_process);
    g_hash_table_unref(inputs->known);
    g_ptr_array_unref(inputs->others);
    g_ptr_array_unref(inputs->profiles);
    g_free(inputs);
}

GPtrArray *inputs_search(struct inputs *inputs, char *const *paths, GPtrArray *problems)
{
    inputs->problems = problems;
    for (unsigned i = 0; i < inputs->sources->len; i++)
        g_clear_pointer(&((struct source *)inputs->sources->pdata[i])->spool, spool_free);
    // Before the folders: a spool that is salvaged meanwhile is then seen twice, rather than never.
    g_autoptr(GPtrArray) spools = spools_find(problems);
    for (char *const *path = paths; *path; path++)
        add_path(inputs, spools, *path);
    if (inputs->dumps)
        add_imported_sources(inputs);
    for (unsigned i = 0; i < inputs->sources->len; i++)
        g_array_sort(((struct source *)inputs->sources->pdata[i])->segments, by_sequence);
    return inputs->sources;
}

static GPtrArray *find(char *const *paths, GPtrArray *dumps, GPtrArray *problems)
{
    struct inputs *inputs = inputs_new(problems);
    inputs->dumps = dumps;
    GPtrArray *sources = g_ptr_array_ref(inputs_search(inputs, paths, problems));
    inputs_free(inputs);
    g_ptr_array_sort(sources, by_process);
    return sources;
}

GPtrArray *inputs_find(char *const *paths, GPtrArray *problems)
{
    g_autoptr(GPtrArray) dumps = g_ptr_array_new();
    return find(paths, dumps, problems);
}

GPtrArray *inputs_find_traces(const char *path, GPtrArray *problems)
{
    return find((char *[]){(char *)path, NULL}, NULL, problems);
}
