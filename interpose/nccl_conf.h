// NCCL's configuration files, found and read by NCCL's own rules.
#pragma once

#include <stdbool.h>

enum {
    NCCL_VERSION_UNKNOWN = 0
};

typedef void nccl_conf_visitor(const char *name, const char *value, void *data);

// Visits each assignment in the order in which NCCL applies them; the first of a name wins.
// For an unknown version, every file that some version would read is visited.
void nccl_conf_each(int version, nccl_conf_visitor *visit, void *data);
