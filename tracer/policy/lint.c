#include "tracer/policy/lint.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer/policy/nccl_conf.h"
#include "tracer/policy/scan.h"
#include "tracer/policy/version.h"

#define SPACES BLANKS "\r\n"

// Where a setting was written.
struct origin {
    struct plan *plan;
    const char *place;
};

static void check_name(const struct origin *origin, const char *name)
{
    char meant[MAX_NAME];
    if (name_suggest(name, meant))
        plan_warn(origin->plan, "%s: NCCL has no setting %s. Did you mean %s?", origin->place, name,
                  meant);
}

static bool says_no(const char *value)
{
    return scan_keyword(&value, "false") || scan_keyword(&value, "no") ||
           scan_keyword(&value, "off");
}

// NCCL calls strtoll with base 0, and does not look at where it stops.
static void check_number(const struct origin *origin, const char *name, const char *value)
{
    char *end;
    long long number = strtoll(value, &end, 0);
    const char *rest = end + strspn(end, SPACES);
    bool is_whole = end != value && (!*rest || *rest == '#');
    bool is_octal = number != strtoll(value, NULL, 10) && !strpbrk(value, "xX");
    if (*value && (!is_whole || is_octal) && !says_no(value))
        plan_warn(origin->plan, "%s: NCCL reads %s=%.*s as %lld. Write a plain integer.",
                  origin->place, name, (int)strcspn(value, "\r\n"), value, number);
}

static const char *fault_in_text(const char *value, bool in_file)
{
    size_t size = strlen(value);
    if (strchr(value, '\r') && !in_file)
        return "the carriage return";
    size -= size > 0 && value[size - 1] == '\r';
    if (in_file && (strstr(value, " #") || strstr(value, "\t#")))
        return "the comment";
    if (size > 0 && (strchr(BLANKS, *value) || strchr(BLANKS, value[size - 1])))
        return "the spaces";
    if (in_file && (*value == '~' || strchr(value, '$')))
        return "the ~ or $, unexpanded,";
    return NULL;
}

static void check_value(const struct origin *origin, const char *name, const char *value,
                        bool in_file)
{
    enum name_kind kind = name_kind(name);
    // A time stamp's format may hold anything.
    if ((kind != NAME_NUMBER && kind != NAME_TEXT && !in_file) || strstr(name, "_FORMAT"))
        return;
    const char *start = value + strspn(value, BLANKS);
    const char *fault = kind == NAME_TEXT ? fault_in_text(value, in_file) : NULL;
    if (*start == '"' || *start == '\'' || strncmp(start, "=\"", 2) == 0)
        fault = "the quotes";
    if (fault)
        plan_warn(origin->plan, "%s: NCCL keeps %s in the value of %s.", origin->place, fault,
                  name);
    else if (kind == NAME_NUMBER)
        check_number(origin, name, value);
}

// Why NCCL takes no setting from a line that has one, or NULL.
static const char *fault_in_line(const struct conf_line *line)
{
    const char *name = line->name;
    if (strncmp(name, "\xef\xbb\xbf" NCCL_PREFIX, 8) == 0)
        return "the file starts with a byte order mark";
    if (line->number == 1 && (*name == '\xff' || *name == '\xfe'))
        return "the file is UTF-16";
    if (!strstr(name, NCCL_PREFIX) || strchr(name, '#'))
        return NULL;
    if (scan_keyword(&(const char *){name}, "export"))
        return "it starts with 'export'";
    if (!line->value)
        return "it has no '='";
    if (strchr(BLANKS, *name))
        return "it is indented";
    return strpbrk(name, BLANKS) ? "there is a space before the '='" : NULL;
}

static void check_repeat(const struct origin *origin, const struct conf_line *line)
{
    const struct plan_setting *first = plan_find(origin->plan, line->name);
    size_t size = strlen(line->path);
    if (first && first->source == SOURCE_FILE && strncmp(first->place, line->path, size) == 0 &&
        first->place[size] == ':' && strcmp(first->value, line->value) != 0)
        plan_warn(origin->plan, "%s: NCCL ignores this line, as the first %s wins, on line %s.",
                  origin->place, line->name, first->place + size + 1);
}

static void check_conf_line(const struct conf_line *line, void *data)
{
    struct plan *plan = data;
    char place[PATH_MAX + 16];
    snprintf(place, sizeof place, "%s:%u", line->path, line->number);
    struct origin origin = {plan, place};
    const char *fault = fault_in_line(line);
    if (fault)
        plan_warn(plan, "%s: NCCL ignores this line, as %s.", place, fault);
    if (fault || !line->value)
        return;
    check_name(&origin, line->name);
    if (!name_is_setting(line->name))
        return;
    check_value(&origin, line->name, line->value, true);
    check_repeat(&origin, line);
    if (line->was_cut)
        plan_warn(plan, "%s: NCCL keeps only %d bytes of this value.", place, CONF_MAX_VALUE);
    // After an integer it does no harm.
    if (line->ends_in_cr && plan->nccl_version < CONF_DROPS_CR_SINCE &&
        (name_kind(line->name) != NAME_NUMBER || !line->value[strspn(line->value, SPACES)]))
        plan_warn(plan,
                  "%s: the line ends in CRLF, and NCCL before 2.30.3 keeps the CR in the value of "
                  "%s.",
                  place, line->name);
}

static void check_environment(struct plan *plan)
{
    struct origin origin = {plan, "environment"};
    char name[MAX_NAME];
    char **at = environ;
    for (const char *value; (value = name_next_variable(&at, name));) {
        const struct plan_setting *setting = plan_find(plan, name);
        if (setting && setting->rule)
            continue;
        check_name(&origin, name);
        check_value(&origin, name, value, false);
    }
}

static void check_named_file(struct plan *plan)
{
    const char *path = getenv("NCCL_CONF_FILE");
    if (!path || !*path)
        return;
    if (plan->nccl_version != NCCL_VERSION_UNKNOWN && plan->nccl_version < CONF_FILE_SINCE)
        plan_warn(plan, "environment: NCCL before 2.23 ignores NCCL_CONF_FILE.");
    else if (access(path, R_OK) != 0)
        plan_warn(plan, "%s: %s. NCCL_CONF_FILE names it, so ~/.nccl.conf is not read either.",
                  path, strerror(errno));
}

static const char *check_condition_name(const char *name, void *origin)
{
    check_name(origin, name);
    return NULL;
}

static void check_rule(struct plan *plan, const struct rule *rule)
{
    struct origin origin = {plan, rule->place};
    if (rule->name) {
        check_name(&origin, rule->name);
        check_value(&origin, rule->name, rule->value, false);
    }
    conditions_test(rule->conditions,
                    &(struct situation){NCCL_VERSION_UNKNOWN, "", check_condition_name, &origin});
}

void lint_plan(struct plan *plan)
{
    for (unsigned i = 0; i < plan->rule_count; i++)
        check_rule(plan, &plan->rules[i]);
    check_environment(plan);
    check_named_file(plan);
    nccl_conf_each(plan->nccl_version, check_conf_line, plan);
}
