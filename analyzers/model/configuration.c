#include "analyzers/model/configuration.h"

#include <string.h>

static void add_fact(struct process *process, const struct record *record, char *text)
{
    char *value = strchr(text, '=');
    if (!value || (uint64_t)record->fact.kind >= FACT_KIND_COUNT)
        return;
    *value++ = '\0';
    GHashTable *facts = process->facts[record->fact.kind];
    const char *known = g_hash_table_lookup(facts, text);
    // Two copies of NCCL give two versions.
    if (!known || !strstr(known, value))
        g_hash_table_insert(facts, g_strdup(text),
                            known && strlen(known) < RECORD_MAX_TEXT
                                ? g_strconcat(known, ", ", value, NULL)
                                : g_strdup(value));
}

void configuration_define(struct process *process, const struct record *record)
{
    if (record->type != RECORD_FACT)
        return;
    g_autofree char *text = record_dup_text(record);
    add_fact(process, record, text);
}

void configuration_free(struct configuration *configuration)
{
    g_free(configuration);
}
