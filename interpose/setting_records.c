#include "interpose/setting_records.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer/format/hash.h"
#include "tracer/journal.h"
#include "tracer/policy/names.h"
#include "tracer/policy/nccl_conf.h"

enum {
    MAX_CHANGES = 256,
    UNSET = 0,
};

struct snapshot {
    unsigned count;
    struct seen {
        char name[MAX_NAME];
        uint64_t value; // hashed
        bool from_file; // and so in the environment only once NCCL has copied it there
    } settings[PLAN_MAX_SETTINGS];
};

static struct snapshot at_launch, last_recorded;
static unsigned change_count;

static uint64_t hash_value(const char *value)
{
    return value ? hash_bytes(value, strlen(value)) : UNSET;
}

// Adds it as unset if it is new. NULL if there is no room.
static struct seen *seen_in(struct snapshot *snapshot, const char *name)
{
    for (unsigned i = 0; i < snapshot->count; i++)
        if (strcmp(snapshot->settings[i].name, name) == 0)
            return &snapshot->settings[i];
    if (snapshot->count == PLAN_MAX_SETTINGS)
        return NULL;
    struct seen *seen = &snapshot->settings[snapshot->count++];
    *seen = (struct seen){.value = UNSET};
    snprintf(seen->name, sizeof seen->name, "%s", name);
    return seen;
}

void setting_records_note_launch(const struct plan *plan)
{
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        struct seen *seen =
            setting->source == SOURCE_ENVIRONMENT ? seen_in(&at_launch, setting->name) : NULL;
        if (seen)
            seen->value = hash_value(setting->value);
    }
}

static bool came_after_launch(const struct plan_setting *setting)
{
    const struct seen *seen = seen_in(&at_launch, setting->name);
    return setting->source == SOURCE_ENVIRONMENT && seen &&
           seen->value != hash_value(setting->value);
}

// A static NCCL, or one in a parent before fork, has already copied its files to the environment.
static void credit_file(const struct conf_line *line, void *plan)
{
    struct plan_setting *setting = line->value ? plan_find(plan, line->name) : NULL;
    if (setting && setting->value && came_after_launch(setting) &&
        strcmp(setting->value, line->value) == 0) {
        setting->source = SOURCE_FILE;
        setting->place = plan_keep(plan, "%s:%u", line->path, line->number);
    }
}

static void write_change(const char *name, const char *value, bool late)
{
    char text[RECORD_MAX_TEXT];
    snprintf(text, sizeof text, "%s%s%s", name, value ? "=" : "",
             value ? name_shown_value(name, value) : "");
    if (change_count++ < MAX_CHANGES)
        JOURNAL_DEFINE(setting_change, text, .late = late);
}

static void write_setting(const struct plan_setting *setting)
{
    struct seen *seen = seen_in(&last_recorded, setting->name);
    if (seen) {
        seen->value = hash_value(setting->value);
        seen->from_file = setting->source == SOURCE_FILE;
    }
    journal_fact(FACT_SETTING, came_after_launch(setting) ? SOURCE_JOB : setting->source, "%s=%s",
                 setting->name, name_shown_value(setting->name, setting->value));
    if (!setting->place)
        return;
    char text[RECORD_MAX_TEXT];
    snprintf(text, sizeof text, "%s\n%s\n%s", setting->name, setting->place,
             setting->rule ? setting->rule->reason : "");
    JOURNAL_DEFINE(setting_origin, text,
                   .forced = setting->rule && setting->rule->action == ACTION_FORCE);
}

void setting_records_write(struct plan *plan)
{
    last_recorded.count = change_count = 0;
    for (const struct seen *seen = at_launch.settings; seen < at_launch.settings + at_launch.count;
         seen++) {
        const struct plan_setting *now = plan_find(plan, seen->name);
        bool is_gone = !now || (now->source != SOURCE_ENVIRONMENT && !now->displaced);
        if (seen->value != UNSET && is_gone)
            write_change(seen->name, NULL, false);
    }
    nccl_conf_each(plan->nccl_version, credit_file, plan);
    for (unsigned i = 0; i < plan->setting_count; i++)
        if (plan->settings[i].value)
            write_setting(&plan->settings[i]);
    for (unsigned i = 0; i < plan->warning_count; i++)
        JOURNAL_DEFINE(policy_warning, plan->warnings[i]);
}

void setting_records_write_changes(void)
{
    char name[MAX_NAME];
    for (char **at = environ; name_next_variable(&at, name);)
        if (name_is_setting(name))
            seen_in(&last_recorded, name);
    for (unsigned i = 0; i < last_recorded.count; i++) {
        struct seen *seen = &last_recorded.settings[i];
        const char *value = getenv(seen->name);
        if (hash_value(value) != seen->value && (value || !seen->from_file)) {
            seen->value = hash_value(value);
            write_change(seen->name, value, true);
        }
    }
}
