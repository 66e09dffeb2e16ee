#include "interpose/policy.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "interpose/environment.h"
#include "interpose/setting_records.h"
#include "tracer/policy/lint.h"
#include "tracer/policy/markers.h"
#include "tracer/policy/version.h"
#include "tracer/warn.h"

// These strings are put in the environment itself, so an address shows whether the job has set the
// variable since. They are never freed: the job may hold one.
static struct assignment {
    struct assignment *next;
    const char *value;
    char text[];
} * assignments;

static bool is_ours(const char *name, const char *value)
{
    (void)name;
    for (const struct assignment *assignment = assignments; assignment;
         assignment = assignment->next)
        if (assignment->value == value)
            return true;
    return false;
}

static bool is_in_place(const struct plan_setting *setting)
{
    const char *value = getenv(setting->name);
    return value && is_ours(setting->name, value) && strcmp(value, setting->value) == 0;
}

static void assign(const char *name, const char *value)
{
    struct assignment *assignment = malloc(sizeof *assignment + strlen(name) + strlen(value) + 2);
    if (!assignment)
        return;
    sprintf(assignment->text, "%s=%s", name, value);
    assignment->value = assignment->text + strlen(name) + 1;
    assignment->next = assignments;
    assignments = assignment;
    environment.put(assignment->text);
}

// Writes only on a change, since other threads may be reading.
static void set_marker(const char *marker, const char *text)
{
    const char *now = getenv(marker);
    if (text && (!now || strcmp(now, text) != 0))
        environment.set(marker, text, true);
    else if (!text && now)
        environment.unset(marker);
}

static void take_back(const char *name)
{
    size_t size;
    const char *displaced = marker_find(MARKER_DISPLACED, name, &size);
    char *value = displaced ? strndup(displaced, size) : NULL;
    if (value)
        environment.set(name, value, true);
    else
        environment.unset(name);
    free(value);
}

// NCCL's files do not overwrite the environment, so a default left there would beat them.
static void take_back_all_but(struct plan *plan)
{
    for (const struct assignment *assignment = assignments; assignment;
         assignment = assignment->next) {
        char name[MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment->text, "="), assignment->text);
        const struct plan_setting *wanted = plan ? plan_find(plan, name) : NULL;
        if (getenv(name) == assignment->value && !(wanted && wanted->rule))
            take_back(name);
    }
}

static void carry_out(struct plan *plan)
{
    take_back_all_but(plan);
    for (unsigned i = 0; plan && i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        if (setting->rule && !is_in_place(setting))
            assign(setting->name, setting->value);
    }
    set_marker(MARKER_SET, plan ? marker_list_set(plan) : NULL);
    set_marker(MARKER_DISPLACED, plan ? marker_list_displaced(plan) : NULL);
}

static struct plan *make_plan(int nccl_version, bool is_rccl)
{
    return plan_make(&(struct plan_request){
        .nccl_version = nccl_version, .without_rules = is_rccl, .is_ours = is_ours});
}

void policy_start(bool enabled)
{
    char name[MAX_NAME];
    char **at = environ;
    // Each is replaced in its own place, so the walk goes on.
    for (const char *value; (value = name_next_variable(&at, name));)
        if (marker_claims(name, value))
            assign(name, value);
    struct plan *plan = enabled ? make_plan(NCCL_VERSION_UNKNOWN, plan_host_runs_rccl()) : NULL;
    if (plan)
        setting_records_note_launch(plan);
    carry_out(plan);
    plan_free(plan);
}

void policy_apply(int nccl_version)
{
    struct plan *plan = make_plan(nccl_version, false);
    if (plan)
        carry_out(plan);
    plan_free(plan);
}

void policy_withdraw(void)
{
    carry_out(NULL);
}

void policy_conclude(int nccl_version, bool is_rccl, bool record)
{
    struct plan *plan = make_plan(nccl_version, is_rccl);
    if (!plan)
        return;
    for (const struct rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        if (rule->action == ACTION_REFUSE && rule->truth == TRUTH_YES)
            plan_warn(plan, "%s: this site refuses such jobs, but this one has started: %s",
                      rule->place, rule->reason);
    if (!is_rccl)
        lint_plan(plan);
    for (unsigned i = 0; i < plan->warning_count; i++)
        if (marker_should_print(plan->warnings[i]))
            warn_now("%s", plan->warnings[i]);
    // A static NCCL is seen too late for a rule that only now applies.
    for (unsigned i = 0; i < plan->setting_count; i++) {
        struct plan_setting *setting = &plan->settings[i];
        if (setting->rule && !is_in_place(setting))
            *setting = (struct plan_setting){.name = setting->name, .value = getenv(setting->name)};
    }
    if (record)
        setting_records_write(plan);
    plan_free(plan);
}
