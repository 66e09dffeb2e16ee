// The names and sizes behind NCCL's numbers.
#pragma once

#include "analyzers/model/job.h"

enum {
    FIRST_USER_REDUCTION = 5,
    RESULT_CUDA_ERROR = 1,
    RESULT_INVALID_ARGUMENT = 4,
    RESULT_INVALID_USAGE = 5,
};

const char *operation_name(enum operation operation);
const char *datatype_name(int64_t datatype);
const char *reduction_name(int64_t reduction);
const char *result_name(int64_t result);
bool operation_reduces(enum operation operation);
bool operation_has_root(enum operation operation);
uint64_t op_bytes(const struct op *op);
