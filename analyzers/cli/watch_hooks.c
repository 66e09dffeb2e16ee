// The command comes from the user alone. A finding reaches it only as its standard input, which is
// a file in memory, so a command that never reads holds nothing up.
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzers/cli/cli.h"
#include "analyzers/cli/watch.h"

#define LAST_WAIT (2 * SECOND)

enum {
    MAX_RUNNING = 32,
    POLL_MICROSECONDS = 20000,
};

struct hooks {
    char *command;
    GQueue waiting; // inputs
    GArray *running;
};

struct hooks *hooks_new(const char *command)
{
    struct hooks *hooks = g_new0(struct hooks, 1);
    hooks->command = g_strdup(command);
    hooks->running = g_array_new(false, false, sizeof(GPid));
    return hooks;
}

// Its output goes to standard error, since standard output may be JSON Lines.
static void start_next(struct hooks *hooks)
{
    g_autofree char *line = g_queue_pop_head(&hooks->waiting);
    g_autoptr(GError) error = NULL;
    char *words[] = {"/bin/sh", "-c", hooks->command, NULL};
    int input = memfd_create("finding", MFD_CLOEXEC), output = dup(STDERR_FILENO);
    GPid pid;
    if (input < 0 || dprintf(input, "%s\n", line) < 0 || lseek(input, 0, SEEK_SET) != 0)
        cli_fail("Cannot pass a finding to --on-finding: %s.", g_strerror(errno));
    else if (g_spawn_async_with_fds(NULL, words, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid,
                                    input, output, -1, &error))
        g_array_append_val(hooks->running, pid);
    else
        cli_fail("Cannot run --on-finding: %s.", error->message);
    if (input >= 0)
        close(input);
    if (output >= 0)
        close(output);
}

void hooks_tend(struct hooks *hooks)
{
    for (unsigned i = hooks->running->len; i-- > 0;) {
        int status = 0;
        if (waitpid(g_array_index(hooks->running, GPid, i), &status, WNOHANG) == 0)
            continue;
        g_array_remove_index_fast(hooks->running, i);
        if (WIFSIGNALED(status))
            cli_fail("The --on-finding command died of signal %d.", WTERMSIG(status));
        else if (status != 0)
            cli_fail("The --on-finding command exited with status %d.", WEXITSTATUS(status));
    }
    while (hooks->waiting.length > 0 && hooks->running->len < MAX_RUNNING)
        start_next(hooks);
}

void hooks_add(struct hooks *hooks, const json_t *input)
{
    g_queue_push_tail(&hooks->waiting, json_dumps(input, JSON_COMPACT | JSON_ENSURE_ASCII));
    hooks_tend(hooks);
}

void hooks_free(struct hooks *hooks)
{
    for (int64_t until = live_now() + LAST_WAIT; hooks->running->len > 0 && live_now() < until;) {
        g_usleep(POLL_MICROSECONDS);
        hooks_tend(hooks);
    }
    while (hooks->waiting.length > 0)
        start_next(hooks);
    g_array_unref(hooks->running);
    g_free(hooks->command);
    g_free(hooks);
}
