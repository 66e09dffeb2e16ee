#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "analyzers/cli/launch_plan.h"
#include "analyzers/diagnose/config_tables.h"
#include "analyzers/render/terminal.h"
#include "tracer/policy/markers.h"
#include "tracer/policy/rules.h"
#include "tracer/policy/version.h"

static const char *const layer_names[LAYER_COUNT] = {"built-in", "site", "user", "named"};

static const char *shown_value(const struct plan_setting *setting)
{
    return name_shown_value(setting->name, setting->value);
}

static const char *source_name(const struct plan_setting *setting)
{
    if (setting->rule)
        return setting->rule->action == ACTION_FORCE ? "forced" : "default";
    return setting->source == SOURCE_FILE ? "nccl-file" : "environment";
}

static const char *describe_source(struct plan *plan, const struct plan_setting *setting)
{
    if (!setting->rule)
        return setting->place ?: "environment";
    return plan_keep(plan, "%s, %s", source_name(setting), setting->place);
}

static const char *describe_reason(struct plan *plan, const struct plan_setting *setting)
{
    const struct rule *lost = setting->overruled;
    if (setting->rule)
        return setting->rule->reason;
    if (lost)
        return plan_keep(plan, "Your value wins over the default of %s (%s): %s",
                         name_shown_value(lost->name, lost->value), lost->place, lost->reason);
    return name_kind(setting->name) == NAME_UNKNOWN ? "Your value. Laggard does not know this name."
                                                    : "Your value.";
}

static const char *describe_rule(struct plan *plan, const struct rule *rule)
{
    const char *assignment = rule->name ? plan_keep(plan, " %s=%s", rule->name,
                                                    name_shown_value(rule->name, rule->value))
                                        : "";
    return plan_keep(plan, "%s: %s%s if %s because %s", rule->place, action_names[rule->action],
                     assignment, rule->conditions, rule->reason);
}

// `margin` starts each line.
static void print_remarks(struct plan *plan, const char *margin)
{
    if (launch_plan_exemption())
        terminal_line(stdout, "%sNo rule applies: %s.", margin, launch_plan_exemption());
    bool listed = false;
    for (const struct rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++) {
        if (rule->truth != TRUTH_AWAITS_VERSION)
            continue;
        if (!listed)
            terminal_line(stdout, "%sDecided at the first NCCL call (try --nccl-version):", margin);
        listed = true;
        terminal_line(stdout, "%s    %s", margin, describe_rule(plan, rule));
    }
}

static void print_text(struct plan *plan)
{
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        terminal_line(stdout, "%-44s %s",
                      plan_keep(plan, "%s=%.4096s", setting->name, shown_value(setting)),
                      describe_source(plan, setting));
        terminal_line(stdout, "    %s", describe_reason(plan, setting));
    }
    print_remarks(plan, "");
    for (unsigned i = 0; i < plan->warning_count; i++)
        terminal_line(stdout, "Warning: %s", plan->warnings[i]);
}

static bool is_plain(const char *text)
{
    while (g_ascii_isprint(*text))
        text++;
    return !*text;
}

static void print_marker(const char *marker, const char *text)
{
    g_autofree char *quoted = text ? g_shell_quote(text) : NULL;
    if (quoted)
        printf("export %s=%s\n", marker, quoted);
}

// A value from one of NCCL's files stays a comment: exported, it would beat other hosts' files.
static void print_shell(struct plan *plan)
{
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        const char *value = setting->rule ? setting->value : shown_value(setting);
        bool exported =
            setting->source != SOURCE_FILE && value == setting->value && is_plain(value);
        g_autofree char *quoted = g_shell_quote(value);
        terminal_line(stdout, "%s %s=%s # %s: %s", exported ? "export" : "#", setting->name, quoted,
                      describe_source(plan, setting), describe_reason(plan, setting));
    }
    print_marker(MARKER_SET, marker_list_set(plan));
    print_marker(MARKER_DISPLACED, marker_list_displaced(plan));
    print_remarks(plan, "# ");
    for (unsigned i = 0; i < plan->warning_count; i++)
        cli_fail("%s", plan->warnings[i]);
}

// The environment and the files may hold any bytes.
static json_t *text_json(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return valid ? json_string(valid) : json_null();
}

static json_t *rules_json(const struct plan *plan, enum truth truth, bool refusals_only)
{
    json_t *array = json_array();
    for (const struct rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++) {
        if (rule->truth != truth || (refusals_only && rule->action != ACTION_REFUSE))
            continue;
        const char *value = rule->name ? name_shown_value(rule->name, rule->value) : NULL;
        json_array_append_new(
            array, json_pack("{ss ss? ss? ss so so}", "action", action_names[rule->action], "name",
                             rule->name, "value", value, "conditions", rule->conditions, "place",
                             text_json(rule->place), "reason", text_json(rule->reason)));
    }
    return array;
}

static void print_json(struct plan *plan)
{
    json_t *settings = json_array(), *warnings = json_array(), *files = json_object();
    for (unsigned i = 0; i < plan->setting_count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        json_array_append_new(settings,
                              json_pack("{ss so ss so so}", "name", setting->name, "value",
                                        text_json(shown_value(setting)), "source",
                                        source_name(setting), "place", text_json(setting->place),
                                        "reason", text_json(describe_reason(plan, setting))));
    }
    for (unsigned i = 0; i < plan->warning_count; i++)
        json_array_append_new(warnings, text_json(plan->warnings[i]));
    for (enum layer layer = LAYER_SITE; layer < LAYER_COUNT; layer++)
        json_object_set_new(files, layer_names[layer], text_json(plan->files[layer]));
    const char *version = plan->nccl_version
                              ? plan_keep(plan, VERSION_FORMAT, VERSION_PARTS(plan->nccl_version))
                              : NULL;
    json_t *root = json_pack("{si ss ss? ss? so so so so so}", "schema", 1, "architecture",
                             plan->host.machine, "nccl_version", version, "exemption",
                             launch_plan_exemption(), "files", files, "settings", settings,
                             "warnings", warnings, "refusals", rules_json(plan, TRUTH_YES, true),
                             "pending", rules_json(plan, TRUTH_AWAITS_VERSION, false));
    json_dumpf(root, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(root);
}

// As Markdown. The docs hold the same lines.
static int print_tables(void)
{
    const char *const scopes[] = {"all", "those on one host", "all, if on several hosts"};
    const char *const weights[] = {"finding", "note", "note, after an unexplained hang"};
    puts("| Setting | If unset | Ranks that must agree | It decides |\n|---|---|---|---|");
    for (const struct agreed_setting *row = agreed_settings; row->name; row++)
        printf("| `%s` | %s | %s | %s |\n", row->name, row->fallback, scopes[row->scope],
               row->decides);
    puts("\n| Where | NCCL | Remedy | Reported as | Source |\n|---|---|---|---|---|");
    for (const struct known_problem *row = known_problems; row->conditions; row++)
        printf("| `%s` | %s | %s | %s | <%s> |\n", row->conditions, row->problem, row->remedy,
               weights[row->weight], row->source);
    return cli_finish_output(stdout, "the tables", 0);
}

static const struct format {
    const char *name;
    void (*print)(struct plan *plan);
} formats[] = {{"text", print_text}, {"json", print_json}, {"shell", print_shell}};

static const struct format *find_format(const char *name)
{
    for (unsigned i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_ascii_strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct plan_setting *)left)->name,
                  ((const struct plan_setting *)right)->name);
}

int command_policy(const struct command *command, char ***arguments)
{
    g_autofree char *format_name = NULL;
    g_autofree char *version = NULL;
    g_autofree char *site = NULL;
    gboolean tables = false;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text (the default), json or shell",
         "FORMAT"},
        NCCL_VERSION_OPTION(&version),
        {"site", 0, 0, G_OPTION_ARG_FILENAME, &site, "Try FILE in place of " SITE_POLICY, "FILE"},
        {"tables", 0, 0, G_OPTION_ARG_NONE, &tables,
         "Print the settings that must agree, and the known problems", NULL},
        {0},
    };
    if (!cli_parse(command, arguments, options,
                   "Rules are read from " SITE_POLICY ", ~/.config/laggard/policy.conf and "
                   "$LAGGARD_POLICY.\n"
                   "Exit status: 0, also with warnings; 2 bad usage; 78 the site refuses."))
        return EXIT_BAD_INPUT;
    if (tables)
        return print_tables();
    if ((*arguments)[1])
        return cli_fail("To try a policy file, run: LAGGARD_POLICY=%s laggard policy",
                        (*arguments)[1]);
    const struct format *format = find_format(format_name ?: "text");
    if (!format)
        return cli_fail("The format must be text, json or shell, not '%s'.", format_name);
    struct plan *plan = launch_plan_make(version, site);
    if (!plan)
        return EXIT_BAD_INPUT;
    qsort(plan->settings, plan->setting_count, sizeof *plan->settings, compare_names);
    format->print(plan);
    int code = cli_finish_output(stdout, "the policy", 0);
    code = launch_plan_refuses(plan) ? EXIT_REFUSED : code;
    plan_free(plan);
    return code;
}
