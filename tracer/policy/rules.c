#include "tracer/policy/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tracer/policy/markers.h"
#include "tracer/policy/scan.h"
#include "tracer/settings.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define USER_POLICY "laggard/policy.conf"

enum {
    MAX_FILE_SIZE = 64 << 10
};

const char *const action_names[ACTION_COUNT] = {"default", "force", "warn", "refuse"};

static const struct rule built_in_rule = {
    .action = ACTION_DEFAULT,
    .layer = LAYER_BUILT_IN,
    .place = "built-in",
    .name = "NCCL_GRAPH_REGISTER",
    .value = "0",
    .conditions = "",
    .reason = "With 1, a CUDA graph can send data through a stale mapping of remapped memory.",
};

static const char *read_action(const char **at, struct rule *rule)
{
    while (rule->action < ACTION_COUNT && !scan_keyword(at, action_names[rule->action]))
        rule->action++;
    if (rule->action == ACTION_COUNT)
        return "a rule starts with default, force, warn or refuse";
    if ((rule->action == ACTION_FORCE || rule->action == ACTION_REFUSE) &&
        rule->layer != LAYER_SITE)
        return "only " SITE_POLICY " may force or refuse";
    return NULL;
}

static const char *read_assignment(struct plan *plan, const char **at, struct rule *rule)
{
    char name[MAX_NAME], value[MAX_RULE_LINE];
    if (!scan_name(at, name) || !scan_sign(at, "="))
        return "NAME=VALUE is missing";
    // Not LD_PRELOAD or PATH, nor the variable that says where the user's own values are.
    if (!name_is_setting(name) || strcmp(name, "NCCL_CONF_FILE") == 0)
        return "a rule may set only NCCL_* variables, and not NCCL_CONF_FILE";
    if (!scan_value(at, value) || strstr(value, MARKER_SEPARATOR))
        return "the value must be one word or quoted, in ASCII, and hold no other setting";
    rule->name = plan_keep(plan, "%s", name);
    rule->value = plan_keep(plan, "%s", value);
    return NULL;
}

static const char *read_conditions(struct plan *plan, const char **at, struct rule *rule)
{
    rule->conditions = "";
    if (!scan_keyword(at, "if"))
        return NULL;
    const char *start = *at + strspn(*at, BLANKS), *fault = conditions_skip(at);
    if (!fault)
        rule->conditions = plan_keep(plan, "%.*s", (int)(*at - start), start);
    return fault;
}

static const char *read_reason(const char *at, struct rule *rule)
{
    if (!scan_keyword(&at, "because") || !at[strspn(at, BLANKS ":")])
        return *rule->conditions ? "'and', or 'because' and a reason, must follow the condition"
                                 : "'if', or 'because' and a reason, is missing";
    rule->reason = at + strspn(at, BLANKS ":");
    return NULL;
}

// Returns what is wrong, or NULL. The rule keeps a pointer into the line.
static const char *read_rule(struct plan *plan, const char *at, struct rule *rule)
{
    if (strlen(at) > MAX_RULE_LINE)
        return "a line may have 1,024 bytes";
    const char *fault = read_action(&at, rule);
    if (!fault && rule->action <= ACTION_FORCE)
        fault = read_assignment(plan, &at, rule);
    return fault ?: read_conditions(plan, &at, rule) ?: read_reason(at, rule);
}

// Ends the first line at LF, CRLF or CR, trims it, and moves `*text` to the next.
static char *take_line(char **text)
{
    char *line = *text, *end = line + strcspn(line, "\r\n");
    *text = end + (*end == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
    return line + strspn(line, BLANKS);
}

static void read_lines(struct plan *plan, enum layer layer, const char *path, char *text)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (unsigned number = 1; *text; number++) {
        const char *line = take_line(&text);
        if (!*line || *line == '#')
            continue;
        if (plan->rule_count == PLAN_MAX_RULES) {
            plan_warn(plan, "%s:%u: the policy may have %d rules. The rest are ignored.", path,
                      number, PLAN_MAX_RULES);
            return;
        }
        struct rule rule = {.layer = layer};
        const char *fault = read_rule(plan, line, &rule);
        if (fault) {
            plan_warn(plan, "%s:%u: %s. This line is ignored.", path, number, fault);
        } else {
            rule.place = plan_keep(plan, "%s:%u", path, number);
            plan->rules[plan->rule_count++] = rule;
        }
    }
}

// Returns what is wrong, or NULL.
static const char *load_text(struct plan *plan, const char *path, const struct stat *status,
                             char **text)
{
    // Every process of a job reads it, which a pipe does not allow.
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    // A rule can name a plugin for NCCL to load.
    if (status->st_mode & S_IWOTH)
        return "anyone may write to it";
    if (status->st_size > MAX_FILE_SIZE || plan->text_size + MAX_FILE_SIZE >= sizeof plan->text)
        return "it is larger than 64 KiB";
    *text = plan->text + plan->text_size;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = file < 0 ? -1 : read(file, *text, MAX_FILE_SIZE);
    const char *fault = size < 0 ? strerror(errno) : NULL;
    if (file >= 0)
        close(file);
    if (size < 0)
        return fault;
    (*text)[size] = '\0';
    plan->text_size += size + 1;
    return memchr(*text, '\0', size) ? "it is not UTF-8 text" : NULL;
}

static void read_file(struct plan *plan, enum layer layer, const char *path, bool was_named)
{
    if (!path || !*path || strcmp(path, "/dev/null") == 0)
        return;
    for (enum layer earlier = 0; earlier < layer; earlier++)
        if (plan->files[earlier] && strcmp(plan->files[earlier], path) == 0)
            return;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    // Containers often have a home that the user cannot enter.
    if (!exists && !was_named)
        return;
    char *text = NULL;
    const char *fault = exists ? load_text(plan, path, &status, &text) : strerror(errno);
    if (fault || !text) {
        plan_warn(plan, "%s: %s. This policy file is ignored.", path, fault);
        return;
    }
    plan->files[layer] = path;
    read_lines(plan, layer, path, text);
}

static const char *user_file(struct plan *plan)
{
    const char *folder = secure_getenv("XDG_CONFIG_HOME"), *home = secure_getenv("HOME");
    if (folder && *folder == '/')
        return plan_keep(plan, "%s/" USER_POLICY, folder);
    return home && *home ? plan_keep(plan, "%s/.config/" USER_POLICY, home) : NULL;
}

void rules_read(struct plan *plan, const char *site_file)
{
    plan->rules[plan->rule_count++] = built_in_rule;
    read_file(plan, LAYER_SITE, site_file ?: SITE_POLICY, site_file != NULL);
    read_file(plan, LAYER_USER, user_file(plan), false);
    read_file(plan, LAYER_NAMED, secure_getenv(setting_rows[SETTING_POLICY].variable), true);
}
