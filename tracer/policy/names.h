// Which NCCL_* variables exist, and which one a slip of the hand stands for.
#pragma once

#include <stdbool.h>

#define NCCL_PREFIX "NCCL_"
#define WITHHELD "(withheld)"

enum {
    MAX_NAME = 128 // with its terminator
};

enum name_kind {
    NAME_UNKNOWN,
    NAME_NUMBER,
    NAME_TEXT,
    NAME_FOREIGN, // not NCCL's, but in common use
};

// Whether it starts with NCCL_, and a shell would take it for a variable.
bool name_is_setting(const char *name);
enum name_kind name_kind(const char *name);
// False unless the name is unknown and near one of NCCL's. Far ones may be a newer NCCL's.
bool name_suggest(const char *name, char suggestion[MAX_NAME]);
// The value, or WITHHELD if the name sounds like a secret's.
const char *name_shown_value(const char *name, const char *value);
// Steps through `environ` to the next NCCL_* variable, in any letter case. Returns its value or
// NULL.
const char *name_next_variable(char ***at, char name[MAX_NAME]);
