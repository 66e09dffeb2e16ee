#include "tracer/stacks/signals.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/background.h"
#include "tracer/loader.h"
#include "tracer/spool.h"
#include "tracer/stacks/tasks.h"

#define UNTIL_KILLED (2 * SECOND) // longer than any last words
#define BIT(number) (UINT64_C(1) << ((number)-1))
#define FAULTS (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) | BIT(SIGSYS))
#define CAUGHT                                                                                     \
    (FAULTS | BIT(SIGABRT) | BIT(SIGTERM) | BIT(SIGINT) | BIT(SIGHUP) | BIT(SIGQUIT) |             \
     BIT(SIGPIPE) | BIT(SIGALRM) | BIT(SIGUSR1) | BIT(SIGUSR2) | BIT(SIGXCPU) | BIT(SIGXFSZ))

enum {
    SIGNAL_LIMIT = 32,
};

THREAD_LOCAL sigjmp_buf *volatile signals_recovery;

static struct {
    _Atomic pid_t owner; // 0 while nothing is caught
    atomic_bool dying;
    struct ring ring;
    void (*last_words)(const struct fatal_signal *);
    struct sigaction defaults[SIGNAL_LIMIT]; // with the flags and mask that the job gave them
} signals;

int signals_real_action(int number, const struct sigaction *action, struct sigaction *old)
{
    static _Atomic(__typeof__(sigaction) *) real;
    if (!real)
        real = loader_lookup(RTLD_NEXT, "sigaction");
    return real(number, action, old);
}

static bool is_among(uint64_t set, int number)
{
    return number > 0 && number < SIGNAL_LIMIT && set & BIT(number);
}

// A vfork child shares this memory, but has handlers of its own.
static bool is_owner(void)
{
    return signals.owner && signals.owner == getpid();
}

static void record(int number, const siginfo_t *info, const ucontext_t *context)
{
    bool was_sent =
        info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE;
    bool has_address = info->si_code > 0 && is_among(FAULTS, number);
    struct fatal_signal fatal = {number, (pid_t)syscall(SYS_gettid), context};
    ring_append(&signals.ring, RECORD_SIGNAL,
                JOURNAL_FIELDS(signal, .number = number, .code = info->si_code,
                               .address = has_address ? (intptr_t)info->si_addr : 0,
                               .sender = was_sent ? info->si_pid : 0, .tid = fatal.tid),
                JOURNAL_WORDS(signal));
    signals.last_words(&fatal);
}

// The signal arrives again as the handler returns, so a core dump has its registers and details.
static void die_on_return(int number, siginfo_t *info, ucontext_t *context)
{
    static const struct sigaction by_default = {.sa_handler = SIG_DFL};
    signals_real_action(number, &by_default, NULL);
    long process = getpid(), thread = syscall(SYS_gettid);
    if (!info || syscall(SYS_rt_tgsigqueueinfo, process, thread, number, info) != 0)
        syscall(SYS_tgkill, process, thread, number);
    // After sigsuspend or ppoll, the mask to be restored may block it.
    if (context)
        sigdelset(&context->uc_sigmask, number);
}

static void on_signal(int number, siginfo_t *info, void *context);

static bool is_ours(const struct sigaction *action)
{
    return action->sa_sigaction == on_signal;
}

// Code that got past the wrappers, by a raw system call, may chain to this handler from its own.
static bool is_chained_to(int number)
{
    struct sigaction current;
    return signals_real_action(number, NULL, &current) == 0 && !is_ours(&current) &&
           current.sa_handler != SIG_DFL;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (is_chained_to(number)) {
        // Returning from a fault would only repeat it.
        if (is_among(FAULTS, number))
            die_on_return(number, NULL, NULL);
        return;
    }
    // faulthandler raises the fault again, and so appears as its sender.
    if (signals_recovery && (number == SIGSEGV || number == SIGBUS) &&
        (info->si_code > 0 || info->si_pid == getpid())) {
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(*signals_recovery, 1);
    }
    int saved_errno = errno;
    if (is_owner() && atomic_exchange(&signals.dying, true))
        background_pause(UNTIL_KILLED);
    else if (is_owner())
        record(number, info, context);
    die_on_return(number, info, context);
    errno = saved_errno;
}

void signals_catch_again(int number)
{
    struct sigaction old, ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (!is_among(CAUGHT, number) || !is_owner() || signals_real_action(number, NULL, &old) != 0 ||
        old.sa_handler != SIG_DFL)
        return;
    signals.defaults[number] = old;
    sigfillset(&ours.sa_mask);
    // Another thread may have installed its handler since.
    if (signals_real_action(number, &ours, &old) == 0 && old.sa_handler != SIG_DFL)
        signals_real_action(number, &old, NULL);
}

void signals_hide(int number, struct sigaction *action)
{
    if (is_among(CAUGHT, number) && is_ours(action))
        *action = signals.defaults[number];
}

void signals_start(struct spool_header *spool, void (*last_words)(const struct fatal_signal *))
{
    // The kernel drops the signals that a pid 1 leaves at their default. A handler would get them.
    if (getpid() == 1)
        return;
    signals.ring = spool_ring(spool, SPOOL_SIGNAL_RING);
    signals.last_words = last_words;
    signals.owner = getpid();
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        signals_catch_again(number);
}

static bool is_caught_now(int number)
{
    struct sigaction current;
    return is_among(CAUGHT, number) && signals_real_action(number, NULL, &current) == 0 &&
           is_ours(&current);
}

void signals_take_if_stuck(void)
{
    sigset_t pending, one, before;
    sigpending(&pending);
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        // The kernel gives a process's signal to its main thread, unless that blocks it.
        if (!sigismember(&pending, number) || !is_caught_now(number) ||
            !task_is_deaf_to(getpid(), number))
            continue;
        sigemptyset(&one);
        sigaddset(&one, number);
        pthread_sigmask(SIG_UNBLOCK, &one, &before);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
}

void signals_before_exit(void)
{
    if (!is_owner())
        return;
    // Changing the mask makes this thread take a signal that another has yet to wake up for.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (signals.dying)
        background_pause(UNTIL_KILLED);
}

void signals_forget_after_fork(void)
{
    if (!atomic_exchange(&signals.owner, 0))
        return;
    signals.dying = false;
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        if (is_caught_now(number))
            signals_real_action(number, &signals.defaults[number], NULL);
}
