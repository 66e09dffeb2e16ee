// NCCL's configuration files, found and read by NCCL's own rules.
#pragma once

#include <stdbool.h>

enum {
    CONF_FILE_SINCE = 22300,
    CONF_DROPS_CR_SINCE = 23003,
    CONF_MAX_VALUE = 1023,
};

struct conf_line {
    const char *path;
    unsigned number;
    const char *name;  // all that precedes the first '='
    const char *value; // NULL if there is no '='
    bool ends_in_cr;
    bool was_cut; // the value, at CONF_MAX_VALUE
};

typedef void nccl_conf_visitor(const struct conf_line *line, void *data);

// Visits each line but comments, in the order in which NCCL applies them; the first of a name wins.
// For an unknown version, every file that some version would read is visited.
void nccl_conf_each(int version, nccl_conf_visitor *visit, void *data);
