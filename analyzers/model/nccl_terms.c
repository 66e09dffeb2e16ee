#include "analyzers/model/nccl_terms.h"

#include "tracer/format/payload.h"

#define LOOK_UP(table, index, otherwise)                                                           \
    ((uint64_t)(index) < G_N_ELEMENTS(table) ? (table)[index] : (otherwise))

const char *operation_name(enum operation operation)
{
#define OPERATION_NAME(constant, name) name,
    static const char *const names[] = {OPERATION_TABLE(OPERATION_NAME)};
    return LOOK_UP(names, operation, "call");
}

const char *datatype_name(int64_t datatype)
{
    static const char *const names[] = {"int8",    "uint8",    "int32",      "uint32",
                                        "int64",   "uint64",   "float16",    "float32",
                                        "float64", "bfloat16", "float8e4m3", "float8e5m2"};
    return LOOK_UP(names, datatype, "of an unknown type");
}

uint64_t op_bytes(const struct op *op)
{
    return (uint64_t)op->count * (datatype_size(op->datatype) ?: 1);
}

const char *reduction_name(int64_t reduction)
{
    static const char *const names[] = {"sum", "product", "max", "min", "average"};
    return LOOK_UP(names, reduction, "user-defined");
}

const char *result_name(int64_t result)
{
    static const char *const names[] = {
        "ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
        "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
        "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
    return LOOK_UP(names, result, "an unknown error");
}

bool operation_reduces(enum operation operation)
{
    return operation == OPERATION_ALL_REDUCE || operation == OPERATION_REDUCE_SCATTER ||
           operation == OPERATION_REDUCE;
}

bool operation_has_root(enum operation operation)
{
    return operation >= OPERATION_BROADCAST && operation <= OPERATION_SCATTER;
}
