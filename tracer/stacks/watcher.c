#include "tracer/stacks/watcher.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/background.h"
#include "tracer/settings.h"
#include "tracer/stacks/activity.h"
#include "tracer/stacks/evidence.h"
#include "tracer/stacks/objects.h"
#include "tracer/stacks/peers.h"
#include "tracer/stacks/snapshot.h"
#include "tracer/stacks/stall_schedule.h"

#define LOOK_INTERVAL (125 * MILLISECOND)
#define LAST_WORDS_PATIENCE (500 * MILLISECOND)

static struct {
    struct background thread;
    uint64_t process;
    _Atomic pid_t tid;
    struct fatal_signal fatal;
    atomic_bool has_fatal;
    atomic_bool fatal_is_recorded;
} watcher;

static void record_fatal(void)
{
    snapshot_take(&watcher.fatal, activity_last_progress(), &watcher.has_fatal);
    watcher.fatal_is_recorded = true;
}

// The handler may be on a small stack, so the work is the watching thread's.
static void last_words(const struct fatal_signal *fatal)
{
    watcher.fatal = *fatal;
    watcher.has_fatal = true;
    if (fatal->tid == watcher.tid) {
        // It took the signal for a thread that could not, so its own stack says nothing.
        watcher.fatal.tid = 0;
        record_fatal();
    }
    background_wake(&watcher.thread);
    int64_t deadline = clock_nanos() + LAST_WORDS_PATIENCE;
    while (watcher.thread.running && !watcher.fatal_is_recorded && clock_nanos() < deadline)
        background_pause(MILLISECOND / 5);
}

static void watcher_main(void)
{
    struct stall_schedule schedule = {0};
    watcher.tid = (pid_t)syscall(SYS_gettid);
    background_use_own_descriptors();
    while (background_sleep(&watcher.thread, LOOK_INTERVAL) && !watcher.has_fatal) {
        int64_t progress = activity_last_progress();
        if (stall_snapshot_is_due(&schedule, progress, clock_nanos()))
            snapshot_take(NULL, progress, &watcher.has_fatal);
        peers_look(watcher.process);
        signals_take_if_stuck();
    }
    if (watcher.has_fatal)
        record_fatal();
}

void watcher_start(struct spool_header *spool)
{
    if (!setting_number(SETTING_STACKS))
        return;
    watcher.process = spool->process;
    evidence_open(spool);
    if (background_start(&watcher.thread, "laggard-stacks", watcher_main))
        signals_start(spool, last_words);
}

void watcher_stop(void)
{
    background_stop(&watcher.thread, LOOK_INTERVAL);
}

void watcher_forget_after_fork(void)
{
    signals_forget_after_fork();
    activity_forget_after_fork();
    objects_forget_after_fork();
    peers_forget_after_fork();
    memset(&watcher, 0, sizeof watcher);
}
