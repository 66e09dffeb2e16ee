#include "tracer/policy/markers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/format/hash.h"

const char *marker_find(const char *marker, const char *name, size_t *size)
{
    size_t name_size = strlen(name);
    for (const char *item = getenv(marker), *end; item; item = end ? end + 1 : NULL) {
        end = strstr(item, MARKER_SEPARATOR);
        if (strncmp(item, name, name_size) == 0 && item[name_size] == '=') {
            const char *value = item + name_size + 1;
            *size = end && end >= value ? (size_t)(end - value) : strlen(value);
            return value;
        }
    }
    return NULL;
}

bool marker_claims(const char *name, const char *value)
{
    size_t size;
    const char *marked = marker_find(MARKER_SET, name, &size);
    return marked && size == strlen(value) && memcmp(marked, value, size) == 0;
}

// The plan keeps texts end to end, so a space in place of a terminator joins two.
static const char *extend(struct plan *plan, const char *list, const char *item)
{
    if (!*item)
        return list;
    if (list)
        plan->text[item - plan->text - 1] = ' ';
    return list ?: item;
}

static const char *list_settings(struct plan *plan, bool displaced)
{
    const char *list = NULL;
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        const char *value = displaced ? setting->displaced : setting->value;
        if (setting->rule && value && !(displaced && setting->displaced_from_file))
            list = extend(plan, list, plan_keep(plan, "%s=%s", setting->name, value));
    }
    return list;
}

const char *marker_list_set(struct plan *plan)
{
    return list_settings(plan, false);
}

const char *marker_list_displaced(struct plan *plan)
{
    return list_settings(plan, true);
}

static unsigned hash_warning(const char *warning)
{
    return (unsigned)hash_bytes(warning, strlen(warning));
}

const char *marker_list_warned(struct plan *plan)
{
    const char *list = NULL;
    for (unsigned i = 0; i < plan->warning_count; i++)
        list = extend(plan, list, plan_keep(plan, "%08x", hash_warning(plan->warnings[i])));
    return list;
}

static bool is_first_on_host(void)
{
    const char *variables[] = {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                               "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            return strtol(rank, NULL, 10) <= 0;
    }
    return true;
}

bool marker_should_print(const char *warning)
{
    char hash[16];
    snprintf(hash, sizeof hash, "%08x", hash_warning(warning));
    return is_first_on_host() && !strstr(getenv(MARKER_WARNED) ?: "", hash);
}
