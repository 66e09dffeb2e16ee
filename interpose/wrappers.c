#include "interpose/wrappers.h"

#include <string.h>

#include "interpose/calls.h"
#include "interpose/export.h"

// A function that only Laggard exports can still be reached, through a weak symbol.
#define FORWARD(name, kind, parameters, arguments, wanted_copy, ...)                               \
    {                                                                                              \
        const struct nccl_copy *copy = wanted_copy;                                                \
        ncclResult_t(*real) parameters = copy ? copy->real[FUNCTION_##name] : NULL;                \
        if (!real)                                                                                 \
            return ncclInvalidUsage;                                                               \
        struct call call = {__VA_ARGS__, .copy = copy, .function = FUNCTION_##name,                \
                            .operation = OPERATION_##kind, .caller = CALLER()};                    \
        if (!call_enter(&call))                                                                    \
            return real arguments;                                                                 \
        return call_return(&call, real arguments);                                                 \
    }

// One wrapper for linked callers, and one per copy of NCCL for dlsym to hand out.
#define BOUND(index, name, kind, parameters, arguments, ...)                                       \
    static ncclResult_t name##_##index parameters FORWARD(name, kind, parameters, arguments,       \
                                                          &copies[index], __VA_ARGS__)
// clang-format off
#define WRAPPERS(name, kind, parameters, arguments, ...) \
    static ncclResult_t name##_linked parameters \
        FORWARD(name, kind, parameters, arguments, call_copy_for(CALLER()), __VA_ARGS__) \
    EXPORT_AS(name##_linked, "nccl" #name) \
    BOUND(0, name, kind, parameters, arguments, __VA_ARGS__) \
    BOUND(1, name, kind, parameters, arguments, __VA_ARGS__) \
    BOUND(2, name, kind, parameters, arguments, __VA_ARGS__) \
    BOUND(3, name, kind, parameters, arguments, __VA_ARGS__)
// clang-format on
NCCL_TABLE(WRAPPERS)

#define BOUND_ROW(name, ...) {name##_0, name##_1, name##_2, name##_3},
static void *const bound[FUNCTION_COUNT][MAX_COPIES] = {NCCL_TABLE(BOUND_ROW)};
_Static_assert(MAX_COPIES == 4, "each copy needs its own wrappers");

void *wrappers_substitute(const char *name, void *real)
{
    for (unsigned function = 0; function < FUNCTION_COUNT; function++) {
        if (strcmp(name, function_names[function]) != 0)
            continue;
        const struct nccl_copy *copy = copies_for_function(real, function);
        return copy ? bound[function][copy - copies] : real;
    }
    return real;
}
