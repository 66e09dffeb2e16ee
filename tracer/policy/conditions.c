#include "tracer/policy/conditions.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/policy/scan.h"
#include "tracer/policy/version.h"

// A comparison is the set of orders that satisfy it.
enum {
    BELOW = 1,
    EQUAL = 2,
    ABOVE = 4,
    UNEQUAL = BELOW | ABOVE,
};

static const struct {
    const char *sign;
    unsigned orders;
} signs[] = {{"<=", BELOW | EQUAL}, {">=", ABOVE | EQUAL}, {"!=", UNEQUAL}, {"==", EQUAL},
             {"<", BELOW},          {">", ABOVE},          {"=", EQUAL}};

static const char *const architecture_aliases[][2] = {
    {"arm64", "aarch64"}, {"amd64", "x86_64"}, {"x86-64", "x86_64"}};

struct condition {
    enum {
        ON_VERSION,
        ON_ARCHITECTURE,
        ON_VARIABLE,
    } subject;
    char name[MAX_NAME];
    unsigned orders;
    char value[MAX_RULE_LINE];
};

static bool read_number(const char *text, long long *number)
{
    char *end;
    *number = strtoll(text, &end, 0);
    return end != text && !end[strspn(end, BLANKS "\r")];
}

static bool is_ordering(const struct condition *condition)
{
    return condition->orders != EQUAL && condition->orders != UNEQUAL;
}

static const char *read_subject(const char **at, struct condition *condition)
{
    if (scan_keyword(at, "nccl"))
        condition->subject = ON_VERSION;
    else if (scan_keyword(at, "arch"))
        condition->subject = ON_ARCHITECTURE;
    else if (scan_name(at, condition->name) &&
             !strpbrk(condition->name, "abcdefghijklmnopqrstuvwxyz"))
        condition->subject = ON_VARIABLE;
    else
        return "a condition starts with nccl, arch or a variable's name in capitals";
    return NULL;
}

static const char *read_comparison(const char **at, struct condition *condition)
{
    if (condition->subject == ON_VARIABLE && scan_keyword(at, "is")) {
        condition->orders = scan_keyword(at, "set") ? UNEQUAL : 0;
        condition->orders = condition->orders ?: scan_keyword(at, "unset") ? EQUAL : 0;
        return condition->orders ? NULL : "'is' is followed by 'set' or 'unset'";
    }
    for (size_t i = 0; i < sizeof signs / sizeof *signs && !condition->orders; i++)
        if (scan_sign(at, signs[i].sign))
            condition->orders = signs[i].orders;
    if (!condition->orders)
        return "a condition needs one of = != < <= > >=";
    if (!scan_value(at, condition->value))
        return "a condition needs a value in ASCII, with any quotes closed";
    long long number;
    if (condition->subject == ON_VERSION)
        return version_parse(condition->value, strlen(condition->value)).first
                   ? NULL
                   : "a version is written as 2.28 or 2.28.9";
    if (is_ordering(condition) &&
        (condition->subject == ON_ARCHITECTURE || !read_number(condition->value, &number)))
        return "only versions and integers can be compared with < or >";
    return NULL;
}

static bool text_satisfies(const char *text, const struct condition *condition)
{
    long long have, wanted;
    if (read_number(text, &have) && read_number(condition->value, &wanted))
        return condition->orders & (have < wanted ? BELOW : have > wanted ? ABOVE : EQUAL);
    bool matches = fnmatch(condition->value, text, FNM_CASEFOLD) == 0;
    return condition->orders == (matches ? EQUAL : UNEQUAL);
}

static bool version_satisfies(int version, const struct condition *condition)
{
    struct version_range range = version_parse(condition->value, strlen(condition->value));
    return condition->orders & (version < range.first  ? BELOW
                                : version > range.last ? ABOVE
                                                       : EQUAL);
}

static enum truth test(struct condition *condition, const struct situation *situation)
{
    bool holds;
    if (condition->subject == ON_VERSION) {
        if (situation->nccl_version == NCCL_VERSION_UNKNOWN)
            return TRUTH_AWAITS_VERSION;
        holds = version_satisfies(situation->nccl_version, condition);
    } else if (condition->subject == ON_ARCHITECTURE) {
        for (size_t i = 0; i < sizeof architecture_aliases / sizeof *architecture_aliases; i++)
            if (strcasecmp(condition->value, architecture_aliases[i][0]) == 0)
                memccpy(condition->value, architecture_aliases[i][1], '\0', MAX_RULE_LINE);
        holds = text_satisfies(situation->architecture, condition);
    } else {
        const char *value = situation->value_of(condition->name, situation->data);
        holds = text_satisfies(value ?: "", condition);
    }
    return holds ? TRUTH_YES : TRUTH_NO;
}

static const char *read_all(const char **at, const struct situation *situation, enum truth *all)
{
    do {
        struct condition condition = {0};
        const char *fault = read_subject(at, &condition) ?: read_comparison(at, &condition);
        if (fault)
            return fault;
        enum truth truth = situation ? test(&condition, situation) : TRUTH_NO;
        *all = truth < *all ? truth : *all;
    } while (scan_keyword(at, "and"));
    return NULL;
}

const char *conditions_skip(const char **at)
{
    enum truth unused = TRUTH_NO;
    return read_all(at, NULL, &unused);
}

enum truth conditions_test(const char *text, const struct situation *situation)
{
    enum truth truth = TRUTH_YES;
    return *text && read_all(&text, situation, &truth) ? TRUTH_NO : truth;
}
