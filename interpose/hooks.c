#include "interpose/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "interpose/calls.h"
#include "interpose/captures.h"
#include "interpose/errors.h"
#include "interpose/export.h"
#include "interpose/hook_table.h"
#include "interpose/launches.h"
#include "interpose/lifecycle.h"
#include "interpose/memory.h"
#include "tracer/background.h"
#include "tracer/blocking.h"
#include "tracer/gpu/cupti_clock.h"
#include "tracer/loader.h"
#include "tracer/session.h"

enum {
    UNKNOWN_ERROR = 999, // to the driver and to CUPTI alike
    SHORTEST_WAIT_TICKS = 20000,
};

// The start of CUgraphNodeParams, which headers before CUDA 12.2 lack.
typedef struct {
    CUgraphNodeType type;
    int reserved[3];
    CUgraph child;
} node_settings;

#define IS_CHILD(settings) ((settings)->type == CU_GRAPH_NODE_TYPE_GRAPH)

struct driver_wait {
    int64_t since; // 0 unless the thread is one that calls NCCL
    struct blocking_call *call;
};

static struct driver_wait wait_begin(const char *function, enum blocked_on waits_for,
                                     CUstream stream, const void *caller)
{
    if (!session_is_recording() || thread_depth || copies_hold(caller))
        return (struct driver_wait){0};
    return (struct driver_wait){
        call_thread_is_between_calls() ? clock_ticks() : 0,
        blocking_begin(function, waits_for, stream, driver_current_device(), caller)};
}

static void wait_end(const struct driver_wait *wait, CUresult result)
{
    if (wait->call)
        errors_note_driver(result);
    blocking_end(wait->call);
    // Time that a host spends waiting for its GPU is not the host's lateness.
    if (wait->since && clock_ticks() - wait->since > SHORTEST_WAIT_TICKS)
        JOURNAL_EVENT(wait, .since = wait->since);
}

struct hook {
    const char *symbol;
    const char *base; // NULL for CUPTI
    int version;
    bool per_thread;
    void *function;
    void *_Atomic real;
};

static void substitute_entry_point(const char *base, void **found);

static void *resolve(struct hook *hook, const void *caller)
{
    void *real = loader_lookup_for(caller, hook->symbol);
    void *library = real ? NULL : loader_open_loaded(hook->base ? "libcuda.so" : "libcupti");
    if (library)
        real = loader_lookup(library, hook->symbol);
    dlerror();
    hook->real = real;
    return real;
}

// clang-format off
#define DEFINE_ONE(symbol, base, version, twin, name, parameters, arguments, before, after) \
    static int name parameters; \
    static struct hook name##_row = {symbol, base, version, twin, name, NULL}; \
    static int name parameters \
    { \
        __attribute__((unused)) const bool per_thread = twin; \
        int saved_errno = errno; \
        struct hook *hook = &name##_row; \
        int (*real) parameters = atomic_load(&hook->real) ?: resolve(hook, CALLER()); \
        if (!real) \
            return UNKNOWN_ERROR; \
        before; \
        errno = saved_errno; \
        int result = real arguments; \
        saved_errno = errno; \
        after; \
        errno = saved_errno; \
        return result; \
    } \
    EXPORT_AS(name, symbol)
#define DEFINE(symbol, base, version, ...) DEFINE_ONE(symbol, base, version, false, __VA_ARGS__)
#define DEFINE_BOTH(symbol, suffix, base, version, name, ...) \
    DEFINE_ONE(symbol, base, version, false, name, __VA_ARGS__) \
    DEFINE_ONE(symbol suffix, base, version, true, name##_per_thread, __VA_ARGS__)
// clang-format on
DRIVER_HOOKS(DEFINE, DEFINE_BOTH)
CUPTI_HOOKS(DEFINE)

#define ROW(symbol, base, version, name, ...) &name##_row,
#define ROWS(symbol, suffix, base, version, name, ...) &name##_row, &name##_per_thread_row,
static struct hook *const hooks[] = {DRIVER_HOOKS(ROW, ROWS) CUPTI_HOOKS(ROW) NULL};

// The driver says which version of a function it gave, so an ABI newer than the table is left
// alone.
static bool is_entry_point(const struct hook *hook, void *address)
{
    int (*ask)(const char *, void **, int, cuuint64_t) = atomic_load(&get_address_row.real);
    int (*ask_2)(const char *, void **, int, cuuint64_t, void *) =
        atomic_load(&get_address_2_row.real);
    cuuint64_t flags = hook->per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                        : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    void *expected = NULL;
    int result = ask_2 ? ask_2(hook->base, &expected, hook->version, flags, NULL)
                       : ask(hook->base, &expected, hook->version, flags);
    return result == CUDA_SUCCESS && expected == address;
}

static void substitute_entry_point(const char *base, void **found)
{
    if (!*found || loader_is_ours(*found) || !lifecycle_may_record())
        return;
    for (struct hook *const *hook = hooks; *hook && (*hook)->base; hook++) {
        if (strcmp((*hook)->base, base) == 0 && is_entry_point(*hook, *found)) {
            void *unset = NULL;
            atomic_compare_exchange_strong(&(*hook)->real, &unset, *found);
            *found = (*hook)->function;
            return;
        }
    }
}

void *hooks_substitute(const char *name, void *real)
{
    for (struct hook *const *hook = hooks; *hook; hook++) {
        if (strcmp((*hook)->symbol, name) != 0)
            continue;
        void *known = NULL;
        if (atomic_compare_exchange_strong(&(*hook)->real, &known, real) || known == real)
            return (*hook)->function;
        // A second copy of the library, which a hook cannot serve.
        if (!(*hook)->base)
            gpu_yield_cupti();
    }
    return real;
}
