#include "interpose/policy.h"

#include <string.h>
#include <unistd.h>

#include "interpose/environment.h"
#include "interpose/nccl_conf.h"
#include "tracer/format/hash.h"
#include "tracer/journal.h"

#define VARIABLE "NCCL_GRAPH_REGISTER"
#define MARKER "LAGGARD_DEFAULTED"

enum {
    MAX_SETTINGS = 256
};

// Put in the environment itself, so its address shows whether the job has set the variable since.
static char assignment[] = VARIABLE "=0";
static char *const default_value = assignment + sizeof VARIABLE;

static bool default_is_in_place(void)
{
    return getenv(VARIABLE) == default_value;
}

void policy_inherit(void)
{
    const char *marker = getenv(MARKER), *value = getenv(VARIABLE);
    if (marker && value && strcmp(marker, assignment) == 0 && strcmp(value, default_value) == 0)
        LIBC(putenv)(assignment);
}

void policy_withdraw(void)
{
    if (default_is_in_place())
        LIBC(unsetenv)(VARIABLE);
    if (getenv(MARKER))
        LIBC(unsetenv)(MARKER);
}

static void look_for_variable(const char *name, const char *value, void *found)
{
    (void)value;
    *(bool *)found |= strcmp(name, VARIABLE) == 0;
}

void policy_apply(int nccl_version)
{
    // NCCL's files do not overwrite the environment, so a default there would beat them.
    bool chosen = getenv(VARIABLE) && !default_is_in_place();
    if (!chosen)
        nccl_conf_each(nccl_version, look_for_variable, &chosen);
    if (chosen) {
        policy_withdraw();
    } else if (!default_is_in_place()) {
        LIBC(putenv)(assignment);
        LIBC(setenv)(MARKER, assignment, 1);
    }
}

struct recorded {
    unsigned count;
    uint64_t names[MAX_SETTINGS];
};

static bool sounds_secret(const char *name)
{
    return strstr(name, "_KEY") || strstr(name, "SECRET") || strstr(name, "TOKEN") ||
           strstr(name, "PASSW") || strstr(name, "PSK");
}

static void record_setting(struct recorded *recorded, const char *name, const char *value,
                           enum setting_source source)
{
    if (strncmp(name, "NCCL_", 5) != 0 || recorded->count == MAX_SETTINGS)
        return;
    uint64_t hash = hash_bytes(name, strlen(name));
    for (unsigned i = 0; i < recorded->count; i++)
        if (recorded->names[i] == hash)
            return;
    recorded->names[recorded->count++] = hash;
    journal_fact(FACT_SETTING, source, "%s=%s", name, sounds_secret(name) ? "(withheld)" : value);
}

static void record_file_setting(const char *name, const char *value, void *recorded)
{
    record_setting(recorded, name, value, SOURCE_FILE);
}

void policy_record_settings(int nccl_version)
{
    struct recorded recorded = {0};
    for (char **entry = environ; entry && *entry; entry++) {
        char name[128];
        size_t size = strcspn(*entry, "=");
        if (size >= sizeof name || !(*entry)[size])
            continue;
        *(char *)mempcpy(name, *entry, size) = '\0';
        record_setting(&recorded, name, *entry + size + 1,
                       *entry == assignment ? SOURCE_LAGGARD : SOURCE_ENVIRONMENT);
    }
    nccl_conf_each(nccl_version, record_file_setting, &recorded);
}
