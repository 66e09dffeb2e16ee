/* Forks the ranks, and kills them when the job hangs or one dies. It never touches CUDA. */
#include "tests/scenarios/job/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SET_UP_PATIENCE_MS 120000
#define POLL_NS 20000000

struct board *board;

static pid_t processes[MAX_RANKS]; /* 0 once reaped */
static int process_count;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void export_number(const char *name, const char *prefix, int value)
{
    char text[32];
    snprintf(text, sizeof text, "%s%d", prefix, value);
    setenv(name, text, 1);
}

static pid_t start_process(int index)
{
    pid_t launcher = getpid(), child = fork();
    if (child < 0)
        quit(EXIT_FAILURE, "cannot fork");
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        exit(EXIT_FAILURE);
    export_number("RANK", "", index);
    export_number("WORLD_SIZE", "", process_count);
    /* Real NCCL lets ranks share a GPU if it takes them to be on different hosts. */
    export_number("NCCL_HOSTID", "job-host-", index);
    exit(process_run(index));
}

static int kill_all(int status, const char *reason)
{
    for (int i = 0; i < process_count; i++)
        if (processes[i])
            kill(processes[i], SIGKILL);
    while (wait(NULL) > 0)
        continue;
    fprintf(stderr, "job: %s\n", reason);
    return status;
}

/* Reaps the processes that have ended, and returns how many are left. */
static int reap(int *outcome)
{
    int left = 0;
    for (int i = 0; i < process_count; i++) {
        int status;
        int flags = WNOHANG | (options.fault == SUSPEND_BRIEFLY ? WUNTRACED : 0);
        bool changed = processes[i] && waitpid(processes[i], &status, flags) > 0;
        if (changed && WIFSTOPPED(status)) {
            sleep_us(options.patience_ms * 1000LL / 2);
            kill(processes[i], SIGCONT);
        } else if (changed) {
            processes[i] = 0;
            if (status && !*outcome)
                *outcome = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP ? EXIT_SKIP
                                                                                 : EXIT_FAILURE;
        }
        left += processes[i] != 0;
    }
    return left;
}

static int patience_ms(void)
{
    bool stepping = false;
    for (int id = 0; id < options.ranks; id++) {
        if (board->phases[id] == SETTING_UP)
            return SET_UP_PATIENCE_MS;
        stepping |= board->phases[id] == STEPPING;
    }
    return stepping ? options.patience_ms : SET_UP_PATIENCE_MS;
}

static bool await_cancel(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_nsec += POLL_NS;
    limit.tv_sec += limit.tv_nsec / 1000000000;
    limit.tv_nsec %= 1000000000;
    return sem_timedwait(&board->cancel, &limit) == 0;
}

static int supervise(void)
{
    int outcome = EXIT_SUCCESS;
    unsigned seen_progress = 0;
    int64_t progress_ms = now_ms(), all_alive_ms = now_ms();
    while (!await_cancel()) {
        if (!reap(&outcome))
            return outcome;
        if (outcome == EXIT_SKIP)
            return kill_all(EXIT_SKIP, "skipped");
        if (!outcome)
            all_alive_ms = now_ms();
        else if (now_ms() - all_alive_ms > options.patience_ms)
            return kill_all(EXIT_FAILURE, "a rank died; killed the others");

        /* Read first: a rank reports progress before it changes its phase. */
        int allowed_ms = patience_ms();
        if (board->progress != seen_progress) {
            seen_progress = board->progress;
            progress_ms = now_ms();
        } else if (now_ms() - progress_ms > allowed_ms) {
            return kill_all(EXIT_FAILURE, "no progress; killed all ranks");
        }
    }
    return kill_all(EXIT_FAILURE, "cancelled");
}

int launcher_run(void)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED || sem_init(&board->cancel, 1, 0) != 0)
        quit(EXIT_FAILURE, "cannot share memory");
    process_count = options.pattern->layout == PROCESS_PER_RANK ? options.ranks : 1;
    for (int i = 0; i < process_count; i++)
        processes[i] = start_process(i);
    return supervise();
}
