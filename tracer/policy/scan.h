// The words of a policy rule. Each function skips blanks, and moves `*at` only if it succeeds.
#pragma once

#include <stdbool.h>

#include "tracer/policy/names.h"

#define BLANKS " \t"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz0123456789"

enum {
    MAX_RULE_LINE = 1024
};

// In any letter case.
bool scan_keyword(const char **at, const char *keyword);
bool scan_sign(const char **at, const char *sign);
bool scan_name(const char **at, char name[MAX_NAME]);
// A word, or text in single or double quotes. Printable ASCII only.
bool scan_value(const char **at, char value[MAX_RULE_LINE]);
