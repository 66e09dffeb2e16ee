// Passes for the CPython that FALSE_PYTHON names, but its thread state has been freed.
#include <stdio.h>
#include <stdlib.h>

#include "interpose/export.h"

char PyCode_Type[8];

static const char *version(void)
{
    return getenv("FALSE_PYTHON");
}

static void *freed_state(void)
{
    puts("asked for the state");
    return (void *)0x1000;
}

#define NOTHING(name, symbol)                                                                      \
    static void *name(void)                                                                        \
    {                                                                                              \
        return NULL;                                                                               \
    }                                                                                              \
    EXPORT_AS(name, symbol)

EXPORT_AS(version, "Py_GetVersion")
EXPORT_AS(freed_state, "PyGILState_GetThisThreadState")
NOTHING(is_finalizing, "Py_IsFinalizing")
NOTHING(interpreter, "PyInterpreterState_Main")
NOTHING(first_state, "PyInterpreterState_ThreadHead")
#ifdef FREE_THREADED
NOTHING(shared_count, "_Py_DecRefShared")
#endif
