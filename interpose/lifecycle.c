#include "interpose/lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "interpose/builds.h"
#include "interpose/calls.h"
#include "interpose/captures.h"
#include "interpose/environment.h"
#include "interpose/export.h"
#include "interpose/launches.h"
#include "interpose/policy.h"
#include "interpose/setting_records.h"
#include "tracer/journal.h"
#include "tracer/loader.h"
#include "tracer/policy/version.h"
#include "tracer/session.h"
#include "tracer/settings.h"
#include "tracer/warn.h"

#define FUNCTION_OPERATION(name, operation, ...) OPERATION_##operation,
static const uint8_t function_operations[FUNCTION_COUNT] = {NCCL_TABLE(FUNCTION_OPERATION)};

struct environment environment;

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

// Absolute, and handed down, so that the job and its children keep one path wherever they go.
static void pin_path(enum setting setting, char path[PATH_MAX])
{
    const char *chosen = setting_text(setting);
    char here[PATH_MAX];
    if (!*chosen || *chosen == '/' || !getcwd(here, sizeof here) ||
        snprintf(path, PATH_MAX, "%s/%s", here, chosen + (strncmp(chosen, "./", 2) == 0 ? 2 : 0)) >=
            PATH_MAX)
        snprintf(path, PATH_MAX, "%s", chosen);
    else
        environment.set(setting_rows[setting].variable, path, true);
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
    lifecycle_review_settings();
    session_close(status);
}

static void load(void)
{
    int saved_errno = errno;
    real_exit = loader_lookup(RTLD_NEXT, "_exit");
    enabled = !setting_number(SETTING_DISABLE);
    may_record = enabled && setting_number(SETTING_TRACE);
    environment =
        (struct environment){loader_lookup(RTLD_NEXT, "putenv"), loader_lookup(RTLD_NEXT, "setenv"),
                             loader_lookup(RTLD_NEXT, "unsetenv")};
    if (enabled)
        pin_path(SETTING_POLICY, (char[PATH_MAX]){""});
    policy_start(enabled);
    if (may_record)
        pin_path(SETTING_DIR, trace_directory);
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
    struct utsname host;
    if (uname(&host) == 0)
        journal_fact(FACT_HOST, SOURCE_LAGGARD, "architecture=%s", host.machine);
    session_recording = true;
}

void lifecycle_use_nccl(const struct nccl_copy *copy, bool reads_settings)
{
    if (!lifecycle_is_enabled() || (use.started && !reads_settings))
        return;
    struct build build = builds_identify(copy);
    int version = copy ? copy->version : NCCL_VERSION_UNKNOWN;
    use.touched = true;
    pthread_mutex_lock(&use.lock);
    // A static NCCL is first seen at a launch, long after it read its settings.
    if (build.is_rccl && !use.settings_are_final)
        policy_withdraw();
    else if (copy && !use.settings_are_final)
        policy_apply(version);
    if (!use.started)
        open_trace();
    if (session_is_recording() && copy && !use.copy_recorded[copy - copies]) {
        use.copy_recorded[copy - copies] = true;
        builds_record(copy, &build);
    }
    if (reads_settings && !use.settings_are_final)
        policy_conclude(version, build.is_rccl, session_is_recording());
    else if (use.settings_are_final && session_is_recording())
        setting_records_write_changes();
    use.settings_are_final |= reads_settings;
    use.started = true;
    pthread_mutex_unlock(&use.lock);
}

void lifecycle_review_settings(void)
{
    // The job may exit from a signal handler, on the thread that holds the lock.
    if (!session_is_recording() || pthread_mutex_trylock(&use.lock) != 0)
        return;
    if (use.settings_are_final)
        setting_records_write_changes();
    pthread_mutex_unlock(&use.lock);
}

// Python's multiprocessing leaves this way, which must not look like a kill.
static _Noreturn void exit_at_once(int status)
{
    session_exit_at_once(status);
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
