// The job sets and queries its signal handlers as if Laggard's were not there.
#include "tracer/stacks/signals.h"

#include <dlfcn.h>

#include "interpose/export.h"
#include "tracer/loader.h"

static int change_action(int number, const struct sigaction *action, struct sigaction *old)
{
    // Read first, since `old` may be the same memory.
    bool to_default = action && action->sa_handler == SIG_DFL;
    int result = signals_real_action(number, action, old);
    if (result == 0 && old)
        signals_hide(number, old);
    if (result == 0 && to_default)
        signals_catch_again(number);
    return result;
}

EXPORT_AS(change_action, "sigaction")

typedef sighandler_t handler_setter(int number, sighandler_t handler);

static sighandler_t set_handler(handler_setter *real, int number, sighandler_t handler)
{
    struct sigaction old = {.sa_handler = real(number, handler)};
    signals_hide(number, &old);
    if (handler == SIG_DFL)
        signals_catch_again(number);
    return old.sa_handler;
}

// Inside glibc, these reach sigaction directly. Strict ISO C compiles signal to __sysv_signal.
#define SETTERS(S) S(signal) S(bsd_signal) S(ssignal) S(sysv_signal) S(__sysv_signal) S(sigset)

#define SETTER(name)                                                                               \
    static _Atomic(handler_setter *) real_##name;                                                  \
    static handler_setter *find_##name(void)                                                       \
    {                                                                                              \
        if (!real_##name)                                                                          \
            real_##name = loader_lookup(RTLD_NEXT, #name);                                         \
        return real_##name;                                                                        \
    }                                                                                              \
    static sighandler_t wrap_##name(int number, sighandler_t handler)                              \
    {                                                                                              \
        return set_handler(find_##name(), number, handler);                                        \
    }                                                                                              \
    EXPORT_AS(wrap_##name, #name)
SETTERS(SETTER)

// Handlers call these too, and must not be the first to ask the loader.
__attribute__((constructor)) static void find_real_functions(void)
{
#define FIND(name) find_##name();
    SETTERS(FIND)
    signals_real_action(SIGTERM, NULL, NULL);
}
