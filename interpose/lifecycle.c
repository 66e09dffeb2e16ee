#include "interpose/lifecycle.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose/calls.h"
#include "interpose/captures.h"
#include "interpose/environment.h"
#include "interpose/export.h"
#include "interpose/launches.h"
#include "interpose/nccl_conf.h"
#include "interpose/policy.h"
#include "tracer/journal.h"
#include "tracer/session.h"
#include "tracer/settings.h"
#include "tracer/warn.h"

#define FUNCTION_OPERATION(name, operation, ...) OPERATION_##operation,
static const uint8_t function_operations[FUNCTION_COUNT] = {NCCL_TABLE(FUNCTION_OPERATION)};

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static bool enabled;
static atomic_bool may_record;
static char trace_directory[PATH_MAX];
static void (*real_exit)(int);

static struct {
    pthread_mutex_t lock;
    atomic_bool touched; // from before the lock is first taken
    atomic_bool started;
    bool settings_are_final;
    bool copy_recorded[MAX_COPIES];
} use;

// Absolute, and handed down, so that the job and its children keep one folder wherever they go.
static void pin_trace_directory(void)
{
    const char *chosen = setting_text(SETTING_DIR);
    char here[PATH_MAX];
    if (*chosen == '/' || !getcwd(here, sizeof here) ||
        snprintf(trace_directory, PATH_MAX, "%s/%s", here,
                 chosen + (strncmp(chosen, "./", 2) == 0 ? 2 : 0)) >= PATH_MAX)
        snprintf(trace_directory, PATH_MAX, "%s", chosen);
    else
        LIBC(setenv)(setting_rows[SETTING_DIR].variable, trace_directory, 1);
}

static void forget_after_fork(void)
{
    copies_unlock_after_fork();
    if (!use.touched)
        return;
    memset(&use, 0, sizeof use);
    session_forget_after_fork();
    calls_forget_after_fork();
    comms_forget_after_fork();
    creation_forget_after_fork();
    captures_forget_after_fork();
    launches_forget_after_fork();
}

static void close_at_exit(int status, void *unused)
{
    (void)unused;
    session_close(status);
}

static void load(void)
{
    int saved_errno = errno;
    real_exit = loader_lookup(RTLD_NEXT, "_exit");
    enabled = !setting_number(SETTING_DISABLE);
    may_record = enabled && setting_number(SETTING_TRACE);
    policy_inherit();
    if (enabled)
        policy_apply(NCCL_VERSION_UNKNOWN);
    else
        policy_withdraw();
    if (may_record)
        pin_trace_directory();
    pthread_atfork(NULL, NULL, forget_after_fork);
    // Registered this early, it runs after the job's destructors, which may still call NCCL.
    on_exit(close_at_exit, NULL);
    errno = saved_errno;
}

// Another library's constructor can reach a hook before this runs.
__attribute__((constructor)) static void ensure_loaded(void)
{
    pthread_once(&loaded, load);
}

bool lifecycle_is_enabled(void)
{
    ensure_loaded();
    return enabled;
}

bool lifecycle_may_record(void)
{
    return may_record || (lifecycle_is_enabled() && may_record);
}

static void open_trace(void)
{
    for (unsigned setting = 0; setting < SETTING_COUNT; setting++)
        if (!setting_is_valid(setting))
            warn_now("%s must be %s; using %s.", setting_rows[setting].variable,
                     setting_rows[setting].choices ?: "a number", setting_rows[setting].fallback);
    may_record = may_record && session_open(trace_directory);
    if (!may_record)
        return;
    for (unsigned function = 0; function < FUNCTION_COUNT; function++)
        JOURNAL_DEFINE(function, function_names[function], .id = function,
                       .operation = function_operations[function]);
    session_recording = true;
}

static void record_copy(const struct nccl_copy *copy)
{
    if (!copy || use.copy_recorded[copy - copies])
        return;
    use.copy_recorded[copy - copies] = true;
    journal_fact(FACT_VERSION, SOURCE_LAGGARD, "nccl=%d.%d.%d", copy->version / 10000,
                 copy->version / 100 % 100, copy->version % 100);
}

void lifecycle_use_nccl(const struct nccl_copy *copy, bool reads_settings)
{
    if (!lifecycle_is_enabled() || (use.started && !reads_settings))
        return;
    use.touched = true;
    pthread_mutex_lock(&use.lock);
    int version = copy ? copy->version : NCCL_VERSION_UNKNOWN;
    // A static NCCL is first seen at a launch, long after it read its settings.
    if (copy && !use.settings_are_final)
        policy_apply(version);
    if (!use.started)
        open_trace();
    if (session_is_recording()) {
        record_copy(copy);
        if (reads_settings && !use.settings_are_final)
            policy_record_settings(version);
    }
    use.settings_are_final |= reads_settings;
    use.started = true;
    pthread_mutex_unlock(&use.lock);
}

// Python's multiprocessing leaves this way, which must not look like a kill.
static _Noreturn void exit_at_once(int status)
{
    session_note_exit(status);
    if (real_exit)
        real_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

static _Noreturn void exit_at_once_c99(int status)
{
    exit_at_once(status);
}

EXPORT_AS(exit_at_once, "_exit")
EXPORT_AS(exit_at_once_c99, "_Exit")
