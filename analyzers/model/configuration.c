#include "analyzers/model/configuration.h"

#include <string.h>

#include "tracer/policy/version.h"

struct configuration {
    GHashTable *sources; // a setting's name to its enum setting_source
};

static struct configuration *configuration_of(struct process *process)
{
    if (!process->configuration) {
        process->configuration = g_new0(struct configuration, 1);
        process->configuration->sources =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    return process->configuration;
}

// Two copies of NCCL give two versions.
static char *join_versions(const char *known, const char *value)
{
    g_auto(GStrv) listed = g_strsplit(known, ", ", -1);
    if (g_strv_contains((const char **)listed, value) || strlen(known) >= RECORD_MAX_TEXT)
        return g_strdup(known);
    return g_strconcat(known, ", ", value, NULL);
}

static void add_fact(struct process *process, const struct record_fact *fact, char *name)
{
    char *value = strchr(name, '=');
    if (!value || (uint64_t)fact->kind >= FACT_KIND_COUNT)
        return;
    *value++ = '\0';
    GHashTable *facts = process->facts[fact->kind];
    const char *known = fact->kind == FACT_VERSION ? g_hash_table_lookup(facts, name) : NULL;
    g_hash_table_insert(facts, g_strdup(name),
                        known ? join_versions(known, value) : g_strdup(value));
    if (fact->kind == FACT_SETTING)
        g_hash_table_insert(configuration_of(process)->sources, g_strdup(name), KEY(fact->source));
}

void configuration_define(struct process *process, const struct record *record)
{
    if (record->type != RECORD_FACT)
        return;
    g_autofree char *text = record_dup_text(record);
    add_fact(process, &record->fact, text);
}

void configuration_free(struct configuration *configuration)
{
    if (configuration)
        g_hash_table_unref(configuration->sources);
    g_free(configuration);
}

bool configuration_defaulted(const struct process *process, const char *name)
{
    return process->configuration &&
           g_hash_table_lookup(process->configuration->sources, name) == KEY(SOURCE_LAGGARD);
}

int configuration_nccl_version(const struct process *process)
{
    const char *text = g_hash_table_lookup(process->facts[FACT_VERSION], "nccl");
    return text ? version_parse(text, strcspn(text, ",")).first : NCCL_VERSION_UNKNOWN;
}
