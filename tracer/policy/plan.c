#include "tracer/policy/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tracer/policy/markers.h"
#include "tracer/policy/names.h"
#include "tracer/policy/nccl_conf.h"
#include "tracer/policy/rules.h"

const char *plan_keep(struct plan *plan, const char *format, ...)
{
    char *text = plan->text + plan->text_size;
    size_t room = sizeof plan->text - plan->text_size;
    va_list arguments;
    va_start(arguments, format);
    size_t size = vsnprintf(text, room, format, arguments);
    va_end(arguments);
    if (size >= room) {
        plan->is_full = true;
        return "";
    }
    plan->text_size += size + 1;
    return text;
}

void plan_warn(struct plan *plan, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    for (unsigned i = 0; i < plan->warning_count; i++)
        if (strcmp(plan->warnings[i], line) == 0)
            return;
    if (plan->warning_count < PLAN_MAX_WARNINGS - 1)
        plan->warnings[plan->warning_count++] = plan_keep(plan, "%s", line);
    else if (plan->warning_count < PLAN_MAX_WARNINGS)
        plan->warnings[plan->warning_count++] = "There are more warnings than these.";
}

struct plan_setting *plan_find(struct plan *plan, const char *name)
{
    for (unsigned i = 0; i < plan->setting_count; i++)
        if (strcmp(plan->settings[i].name, name) == 0)
            return &plan->settings[i];
    return NULL;
}

// NULL if the name is there already.
static struct plan_setting *add_setting(struct plan *plan, const char *name)
{
    if (!name_is_setting(name) || plan_find(plan, name))
        return NULL;
    plan->is_full |= plan->setting_count == PLAN_MAX_SETTINGS;
    if (plan->is_full)
        return NULL;
    plan->settings[plan->setting_count].name = plan_keep(plan, "%s", name);
    return &plan->settings[plan->setting_count++];
}

static void read_environment(struct plan *plan, const struct plan_request *request)
{
    char name[MAX_NAME];
    char **at = environ;
    for (const char *value; (value = name_next_variable(&at, name));) {
        size_t size;
        if (request->is_ours(name, value) && (value = marker_find(MARKER_DISPLACED, name, &size)))
            value = plan_keep(plan, "%.*s", (int)size, value);
        struct plan_setting *setting = value ? add_setting(plan, name) : NULL;
        if (setting)
            setting->value = value;
    }
}

static void read_conf_line(const struct conf_line *line, void *plan)
{
    struct plan_setting *setting = line->value ? add_setting(plan, line->name) : NULL;
    if (!setting)
        return;
    setting->value = plan_keep(plan, "%s", line->value);
    setting->source = SOURCE_FILE;
    setting->place = plan_keep(plan, "%s:%u", line->path, line->number);
}

static const char *value_of(const char *name, void *plan)
{
    if (!name_is_setting(name))
        return getenv(name);
    const struct plan_setting *setting = plan_find(plan, name);
    return setting ? setting->value : NULL;
}

static void set_by_rule(struct plan *plan, const struct rule *rule)
{
    struct plan_setting *setting = plan_find(plan, rule->name) ?: add_setting(plan, rule->name);
    if (!setting)
        return;
    if (setting->value && !setting->rule) {
        if (rule->action == ACTION_DEFAULT)
            setting->overruled = rule;
        if (rule->action == ACTION_DEFAULT || strcmp(setting->value, rule->value) == 0)
            return;
        setting->displaced = setting->value;
        setting->displaced_from_file = setting->source == SOURCE_FILE;
        setting->overruled = NULL;
    }
    setting->value = rule->value;
    setting->source = SOURCE_LAGGARD;
    setting->place = rule->place;
    setting->rule = rule;
}

// One action at a time, so that no default can slip past a rule that forces, warns or refuses.
static void apply_rules(struct plan *plan)
{
    struct situation situation = {plan->nccl_version, plan->host.machine, value_of, plan};
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        for (struct rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++) {
            if (rule->action != action)
                continue;
            rule->truth = conditions_test(rule->conditions, &situation);
            if (rule->truth == TRUTH_YES && rule->name)
                set_by_rule(plan, rule);
            else if (rule->truth == TRUTH_YES && action == ACTION_WARN)
                plan_warn(plan, "%s: %s", rule->place, rule->reason);
        }
    }
}

static void warn_of_displaced(struct plan *plan)
{
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        if (setting->displaced)
            plan_warn(plan, "%s: this site forces %s=%s in place of your %s: %s", setting->place,
                      setting->name, name_shown_value(setting->name, setting->value),
                      name_shown_value(setting->name, setting->displaced), setting->rule->reason);
    }
}

struct plan *plan_make(const struct plan_request *request)
{
    // Mapped, so that only the pages in use cost time, and the job's heap stays as it was.
    struct plan *plan =
        mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (plan == MAP_FAILED)
        return NULL;
    plan->nccl_version = request->nccl_version;
    uname(&plan->host);
    if (!request->without_rules)
        rules_read(plan, request->site_file);
    read_environment(plan, request);
    nccl_conf_each(plan->nccl_version, read_conf_line, plan);
    if (plan->is_full)
        plan_warn(plan, "There are more than %d NCCL settings, so no policy rule is applied.",
                  PLAN_MAX_SETTINGS);
    else
        apply_rules(plan);
    warn_of_displaced(plan);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (plan)
        munmap(plan, sizeof *plan);
}

bool plan_host_runs_rccl(void)
{
    return access("/dev/kfd", F_OK) == 0 && access("/dev/nvidiactl", F_OK) != 0;
}
