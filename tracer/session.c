#include "tracer/session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer/background.h"
#include "tracer/drain.h"
#include "tracer/format/hash.h"
#include "tracer/format/launcher.h"
#include "tracer/gpu/gpu.h"
#include "tracer/sites.h"
#include "tracer/small_file.h"
#include "tracer/spool.h"
#include "tracer/stacks/signals.h"
#include "tracer/stacks/watcher.h"
#include "tracer/warn.h"

#define EXIT_PATIENCE (2 * SECOND)

atomic_bool session_recording;
static struct spool_header *spool;
static pid_t owner;

static void record_launcher_id(const char *variable)
{
    const char *value = getenv(variable);
    if (value)
        journal_fact(FACT_LAUNCHER, SOURCE_ENVIRONMENT, "%s=%s", variable, value);
}

static void record_process(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    char boot[64];
    gethostname(host, sizeof host - 1);
    small_file_read("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    JOURNAL_DEFINE(process, host, .pid = owner, .spooled = spool_outlives_process(),
                   .boot = *boot ? (int64_t)hash_bytes(boot, strlen(boot)) : 0);
    journal_fact(FACT_VERSION, SOURCE_LAGGARD, "laggard=%s", PACKAGE_VERSION);
    const char *variables[] = {LAUNCHER_RANK_VARIABLES, LAUNCHER_JOB_VARIABLES};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        record_launcher_id(variables[i]);
}

bool session_open(const char *trace_directory)
{
    clock_start();
    owner = getpid();
    spool = spool_create(trace_directory);
    if (spool) {
        journal_open(spool);
        record_process();
        if (drain_start(spool)) {
            watcher_start(spool);
            return true;
        }
        spool_remove();
    }
    WARN_ONCE("out of memory or threads: this process is not traced.");
    return false;
}

// A vfork child shares this memory.
static bool is_own_trace(void)
{
    return session_is_recording() && getpid() == owner;
}

static void note_exit(int exit_status)
{
    signals_before_exit();
    spool->end_status = exit_status & 0xff;
    spool->end_ticks = clock_ticks();
}

void session_exit_at_once(int exit_status)
{
    if (!is_own_trace())
        return;
    note_exit(exit_status);
    // Rings in ordinary memory go with the process.
    if (!spool_outlives_process())
        drain_finish(exit_status & 0xff, EXIT_PATIENCE);
}

void session_close(int exit_status)
{
    if (!is_own_trace())
        return;
    gpu_stop();
    note_exit(exit_status);
    watcher_stop();
    // What did not reach the disk stays in the spool, to be salvaged.
    if (drain_finish(exit_status & 0xff, EXIT_PATIENCE))
        spool_remove();
}

void session_forget_after_fork(void)
{
    session_recording = false;
    watcher_forget_after_fork();
    gpu_forget_after_fork();
    sites_forget_after_fork();
    drain_forget_after_fork();
    journal_forget_after_fork();
    background_forget_after_fork();
}
