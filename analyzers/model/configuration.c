#include "analyzers/model/configuration.h"

#include <inttypes.h>
#include <string.h>

#include "tracer/policy/version.h"

struct origin {
    bool is_default;
    char *words;
};

struct configuration {
    GHashTable *origins; // by a setting's name
    GHashTable *seen;    // records, which each segment repeats
    GPtrArray *late_changes;
    GPtrArray *warnings;
    bool has_captured;
};

static void free_origin(struct origin *origin)
{
    g_free(origin->words);
    g_free(origin);
}

static void free_change(struct late_change *change)
{
    g_free(change->name);
    g_free(change->value);
    g_free(change);
}

static struct configuration *configuration_new(void)
{
    struct configuration *configuration = g_new(struct configuration, 1);
    *configuration = (struct configuration){
        .origins =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)free_origin),
        .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .late_changes = g_ptr_array_new_with_free_func((GDestroyNotify)free_change),
        .warnings = g_ptr_array_new_with_free_func(g_free)};
    return configuration;
}

void configuration_free(struct configuration *configuration)
{
    if (!configuration)
        return;
    g_hash_table_unref(configuration->origins);
    g_hash_table_unref(configuration->seen);
    g_ptr_array_unref(configuration->late_changes);
    g_ptr_array_unref(configuration->warnings);
    g_free(configuration);
}

static const struct configuration *configuration_of(const struct process *process)
{
    static struct configuration *empty;
    empty = empty ?: configuration_new();
    return process->configuration ?: empty;
}

static void set_value(struct process *process, const char *name, const char *value, uint64_t source)
{
    const char *const words[] = {"from the environment", "from one of NCCL's files",
                                 "Laggard's default", "set by the job"};
    if (!value) {
        g_hash_table_remove(process->facts[FACT_SETTING], name);
        g_hash_table_remove(process->configuration->origins, name);
        return;
    }
    struct origin *origin = g_new(struct origin, 1);
    *origin =
        (struct origin){.is_default = source == SOURCE_LAGGARD,
                        .words = g_strdup(source < G_N_ELEMENTS(words) ? words[source] : "set")};
    g_hash_table_insert(process->facts[FACT_SETTING], g_strdup(name), g_strdup(value));
    g_hash_table_insert(process->configuration->origins, g_strdup(name), origin);
}

// Two copies of NCCL give two versions.
static char *join_versions(const char *known, const char *value)
{
    g_auto(GStrv) listed = g_strsplit(known, ", ", -1);
    if (g_strv_contains((const char **)listed, value) || strlen(known) >= RECORD_MAX_TEXT)
        return g_strdup(known);
    return g_strconcat(known, ", ", value, NULL);
}

static void add_fact(struct process *process, const struct record_fact *fact, char *value)
{
    const char *name = strsep(&value, "=");
    if (!value || (uint64_t)fact->kind >= FACT_KIND_COUNT)
        return;
    if (fact->kind == FACT_SETTING) {
        set_value(process, name, value, fact->source);
        return;
    }
    GHashTable *facts = process->facts[fact->kind];
    const char *known = fact->kind == FACT_VERSION ? g_hash_table_lookup(facts, name) : NULL;
    g_hash_table_insert(facts, g_strdup(name),
                        known ? join_versions(known, value) : g_strdup(value));
}

static void add_origin(struct configuration *configuration, bool forced, char *text)
{
    struct origin *origin = g_hash_table_lookup(configuration->origins, strsep(&text, "\n"));
    const char *place = strsep(&text, "\n");
    if (!origin || !place)
        return;
    g_free(origin->words);
    origin->words = forced               ? g_strdup_printf("forced by %s", place)
                    : origin->is_default ? g_strdup_printf("Laggard's default, %s", place)
                                         : g_strdup_printf("from %s", place);
    origin->is_default &= !forced;
}

// NCCL keeps most values from their first use, which for few is before the first communicator.
static bool comes_in_time(const struct process *process, const char *name)
{
    const char *const read_at_start[] = {"NCCL_DEBUG",   "NCCL_SOCKET_",   "NCCL_OOB_",
                                         "NCCL_COMM_ID", "NCCL_CONF_FILE", "NCCL_ENV_PLUGIN",
                                         "NCCL_GDRCOPY", "NCCL_NET_PLUGIN"};
    if (strcmp(name, "NCCL_GRAPH_REGISTER") == 0)
        return !process->configuration->has_captured;
    for (unsigned i = 0; i < G_N_ELEMENTS(read_at_start); i++)
        if (g_str_has_prefix(name, read_at_start[i]))
            return false;
    return process->members->len == 0 && !process->has_kernels;
}

static void add_change(struct process *process, const struct record *record, char *value)
{
    const char *name = strsep(&value, "=");
    if (!record->setting_change.late)
        return; // the facts show its outcome
    if (comes_in_time(process, name)) {
        set_value(process, name, value, SOURCE_JOB);
        return;
    }
    struct late_change *change = g_new(struct late_change, 1);
    *change = (struct late_change){record->time, g_strdup(name), g_strdup(value)};
    g_ptr_array_add(process->configuration->late_changes, change);
}

void configuration_define(struct process *process, const struct record *record)
{
    struct configuration *configuration = process->configuration ?: configuration_new();
    process->configuration = configuration;
    configuration->has_captured |= record->type == RECORD_CAPTURED_LAUNCH;
    if (record->type != RECORD_FACT && record->type != RECORD_SETTING_ORIGIN &&
        record->type != RECORD_SETTING_CHANGE && record->type != RECORD_POLICY_WARNING)
        return;
    g_autofree char *text = record_dup_text(record);
    if (!g_hash_table_add(configuration->seen,
                          g_strdup_printf("%u %" PRId64 " %s", record->type, record->time, text)))
        return;
    if (record->type == RECORD_FACT)
        add_fact(process, &record->fact, text);
    else if (record->type == RECORD_SETTING_ORIGIN)
        add_origin(configuration, record->setting_origin.forced, text);
    else if (record->type == RECORD_SETTING_CHANGE)
        add_change(process, record, text);
    else
        g_ptr_array_add(configuration->warnings, g_steal_pointer(&text));
}

bool configuration_defaulted(const struct process *process, const char *name)
{
    const struct origin *origin = g_hash_table_lookup(configuration_of(process)->origins, name);
    return origin && origin->is_default;
}

int configuration_nccl_version(const struct process *process)
{
    const char *text = g_hash_table_lookup(process->facts[FACT_VERSION], "nccl");
    return text ? version_parse(text, strcspn(text, ",")).first : NCCL_VERSION_UNKNOWN;
}

const char *configuration_source(const struct process *process, const char *name)
{
    const struct origin *origin = g_hash_table_lookup(configuration_of(process)->origins, name);
    return origin ? origin->words : NULL;
}

GPtrArray *configuration_late_changes(const struct process *process)
{
    return configuration_of(process)->late_changes;
}

GPtrArray *configuration_warnings(const struct process *process)
{
    return configuration_of(process)->warnings;
}

bool configuration_is_reread(const char *name)
{
    const char *const names[] = {"NCCL_ALGO", "NCCL_PROTO",     "NCCL_THREAD_THRESHOLDS",
                                 "NCCL_NET",  "NCCL_TOPO_FILE", "NCCL_GRAPH_FILE",
                                 NULL};
    return g_strv_contains(names, name);
}
