#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzers/cli/launch_plan.h"
#include "analyzers/read/salvage.h"
#include "analyzers/read/spools.h"
#include "tracer/policy/markers.h"
#include "tracer/settings.h"

#define LIBRARY "liblaggard.so"
#define SALVAGE_SECONDS 20
#define LOOK_NANOS 400000000

// As shells have them.
enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

// Beside this program first, so that a build tree or a moved installation uses its own.
static char *find_library(void)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ?: ".");
    const char *places[] = {".", "../lib", LIBDIR};
    for (unsigned i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *place = g_canonicalize_filename(places[i], folder);
        g_autofree char *path = g_build_filename(place, LIBRARY, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

// First, so that a preloaded NCCL does not hide it; but AddressSanitizer insists on leading.
static void preload(const char *library)
{
    g_auto(GStrv) others = g_strsplit_set(getenv("LD_PRELOAD") ?: "", ": ", -1);
    g_autoptr(GString) list = g_string_new(library);
    for (char **other = others; *other; other++) {
        const char *name = basename(*other);
        if (g_str_has_prefix(name, "libasan") || g_str_has_prefix(name, "libtsan"))
            g_string_prepend(g_string_prepend_c(list, ':'), *other);
        else if (*name && strcmp(name, LIBRARY) != 0)
            g_string_append_printf(list, ":%s", *other);
    }
    setenv("LD_PRELOAD", list->str, true);
}

static _Noreturn void become_job(char **command, pid_t parent, const sigset_t *mask,
                                 void (*on_child)(int))
{
    // SIGKILL cannot be forwarded, so the kernel is asked to.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(*command, command);
    int error = errno;
    cli_fail("Cannot run %s: %s.", *command, g_strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

// True if a process of this job has died since the last look. `known` holds the earlier ones.
static bool has_new_death(const char *directory, GHashTable *known)
{
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) spools = spools_find(problems);
    bool found = false;
    for (unsigned i = 0; i < spools->len; i++) {
        const struct spool *spool = spools->pdata[i];
        if (spool->abandoned && strcmp(spool->directory, directory) == 0)
            found |= g_hash_table_add(known, g_strdup(spool->path));
    }
    return found;
}

// So that other hosts learn of a death at once. The salvage at the end reports any problem.
static pid_t salvage_meanwhile(const char *directory)
{
    pid_t helper = fork();
    if (helper == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        salvage_spools(directory, g_ptr_array_new());
        _exit(0);
    }
    return helper;
}

static int wait_and_forward(pid_t job, const sigset_t *forwarded, const char *directory)
{
    g_autoptr(GHashTable) dead = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (pid_t helper = 0;;) {
        siginfo_t info;
        int status,
            number = sigtimedwait(forwarded, &info, &(struct timespec){.tv_nsec = LOOK_NANOS});
        if (number < 0 && helper <= 0 && has_new_death(directory, dead)) {
            helper = salvage_meanwhile(directory);
        } else if (number == SIGCHLD) {
            // As a container's first process, this one also inherits orphans.
            for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
                if (ended == job)
                    return status;
                helper = ended == helper ? 0 : helper;
            }
        } else if (number > 0 && info.si_pid != job &&
                   (info.si_code != SI_KERNEL || (number == SIGHUP && getsid(0) == getpid()))) {
            // What the terminal sends has reached the job already, except a hang-up to the leader.
            kill(job, number);
        }
    }
}

static int end_as_job_did(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return EXIT_SIGNALLED + WTERMSIG(status);
}

// In a process of its own, so that a stalled disk cannot hold back the job's exit status.
static void salvage_in_time(const char *directory, const sigset_t *mask)
{
    sigset_t wanted = *mask;
    sigaddset(&wanted, SIGCHLD);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    pid_t helper = fork();
    if (helper == 0) {
        g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
        salvage_spools(directory, problems);
        cli_print_problems(problems);
        _exit(0);
    }
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    while (helper > 0 && waitpid(helper, NULL, WNOHANG) == 0) {
        if (sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = SALVAGE_SECONDS}) < 0 &&
            errno == EAGAIN) {
            kill(helper, SIGKILL);
            cli_fail("%s is not answering. Run laggard collect on this host later.", directory);
            return;
        }
    }
}

static int supervise(char **command, const char *directory)
{
    sigset_t forwarded, original;
    sigfillset(&forwarded);
    // Job control stops this process along with the job.
    sigdelset(&forwarded, SIGTSTP);
    sigdelset(&forwarded, SIGTTIN);
    sigdelset(&forwarded, SIGTTOU);
    sigprocmask(SIG_BLOCK, &forwarded, &original);
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), job = fork();
    if (job < 0)
        return cli_fail("Cannot start %s: %s.", *command, g_strerror(errno));
    if (job == 0)
        become_job(command, parent, &original, on_child);
    int status = wait_and_forward(job, &forwarded, directory);

    salvage_in_time(directory, &original);
    return end_as_job_did(status);
}

// The library applies the policy. Only from here can a launch be refused, or warned of just once.
static int check_policy(const char *nccl_version)
{
    struct plan *plan = launch_plan_make(nccl_version, NULL);
    if (!plan)
        return EXIT_BAD_INPUT;
    bool printed = false;
    for (unsigned i = 0; i < plan->warning_count; i++) {
        if (marker_should_print(plan->warnings[i])) {
            cli_fail("%s", plan->warnings[i]);
            printed = true;
        }
    }
    if (printed)
        setenv(MARKER_WARNED, marker_list_warned(plan) ?: "", true);
    int code = launch_plan_refuses(plan) ? EXIT_REFUSED : 0;
    plan_free(plan);
    return code;
}

int command_run(const struct command *command, char ***arguments)
{
    g_autofree char *output = NULL;
    g_autofree char *nccl_version = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write traces to DIR", "DIR"},
        NCCL_VERSION_OPTION(&nccl_version),
        {0},
    };
    if (!cli_parse(command, arguments, options,
                   "Signals and the exit status pass through; 78 if the site's policy refuses.\n"
                   "See laggard policy, and laggard reference settings."))
        return EXIT_BAD_INPUT;
    if (!(*arguments)[1])
        return cli_fail("Name a command, as in: laggard run -- python train.py");
    g_autofree char *library = find_library();
    if (!library)
        return cli_fail("Cannot find " LIBRARY " beside this program or in " LIBDIR ".");
    if (strpbrk(library, ": "))
        return cli_fail("LD_PRELOAD cannot name %s: move it to a path with no space or colon.",
                        library);
    int objection = check_policy(nccl_version);
    if (objection)
        return objection;
    g_autofree char *directory = g_canonicalize_filename(output ?: setting_text(SETTING_DIR), NULL);
    setenv(setting_rows[SETTING_DIR].variable, directory, true);
    preload(library);
    return supervise(*arguments + 1, directory);
}
