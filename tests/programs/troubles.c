// Stalls, crashes and handles signals. Each argument is a step: NAME or NAME=NUMBER.
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/solo.h"

#define NOINLINE static __attribute__((noinline))
// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("")
#define UNCHECKED __attribute__((no_sanitize("undefined")))

// SA_RESTORER, which glibc adds to every action that it sets.
#define GLIBCS_OWN_FLAG 0x04000000

static struct solo solo;
static char **remaining;

static inline __attribute__((always_inline)) void inlined_reduce(void)
{
    ncclAllReduce(solo.data, solo.data, 0, ncclFloat, ncclSum, solo.comm, solo.stream); // reduces
    STAY();
}

// void trainer::Model<float, 2>::step<int>(int) const
NOINLINE void model_step(void) __asm__("_ZNK7trainer5ModelIfLi2EE4stepIiEEvT_");
NOINLINE void model_step(void)
{
    inlined_reduce(); // steps
}

// Leaves return addresses where the next function's locals will be.
NOINLINE void litter(int depth)
{
    if (depth > 0)
        litter(depth - 1);
    STAY();
}

// Its frame is found from the frame pointer, which pause does not save and /proc does not give.
NOINLINE void load_batch(void)
{
    char unused[512];
    __asm__ volatile("" : : "r"(unused), "r"(__builtin_frame_address(0)) : "memory");
    pause(); // loads
    STAY();
}

NOINLINE void spin(void)
{
    for (;;)
        STAY();
}

NOINLINE UNCHECKED void corrupt(uintptr_t address)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference)
    *(volatile int *)address = 1; // crashes
}

NOINLINE UNCHECKED void jump_to(uintptr_t address)
{
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage)
    ((void (*)(void))address)(); // jumps
    STAY();
}

static void *idle_worker(void *unused)
{
    pause();
    return unused;
}

static void *crashing_worker(void *unused)
{
    corrupt(16);
    return unused;
}

// As a watchdog does. The signal goes to the main thread, but must still come before the exit.
static void *kill_then_exit(void *unused)
{
    (void)unused;
    usleep(30000);
    kill(getpid(), SIGTERM);
    _exit(1);
}

static void start_threads(long count, void *(*run)(void *))
{
    pthread_t thread;
    for (long i = 0; i < count; i++)
        CHECK(!pthread_create(&thread, NULL, run, NULL));
}

// Each of these waits ends early if a handler runs on its thread.
static void wait_undisturbed(long millis)
{
    CHECK(poll(NULL, 0, (int)millis) == 0);
}

static void print_handlers(void)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        CHECK(!sigaction(number, NULL, &action));
        printf("%d:%d:%x:%d ", number, action.sa_handler == SIG_DFL,
               action.sa_flags & ~GLIBCS_OWN_FLAG, sigismember(&action.sa_mask, SIGHUP));
    }
    const char *setters[] = {"signal",      "bsd_signal",    "ssignal",
                             "sysv_signal", "__sysv_signal", "sigset"};
    for (size_t i = 0; i < sizeof setters / sizeof *setters; i++) {
        __typeof__(signal) *set = dlsym(RTLD_DEFAULT, setters[i]);
        printf("%d", set(SIGTERM, SIG_DFL) == SIG_DFL);
        printf("%d", set(SIGKILL, SIG_DFL) == SIG_ERR && errno == EINVAL);
    }
    puts("");
}

static struct sigaction previous;

// As a JVM or PyTorch does.
static void chain(int number, siginfo_t *info, void *context)
{
    if (previous.sa_handler != SIG_DFL)
        previous.sa_sigaction(number, info, context);
    CHECK(write(STDOUT_FILENO, "handled\n", 8) == 8);
}

// As Python's faulthandler does.
static void hand_back(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    CHECK(write(STDOUT_FILENO, "handed back\n", 12) == 12);
    sigaction(number, &previous, NULL);
    raise(number);
}

static void install(long number, void (*handler)(int, siginfo_t *, void *), const char *function)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER};
    __typeof__(sigaction) *change = dlsym(RTLD_DEFAULT, function);
    CHECK(!change((int)number, &action, &previous));
}

static sigset_t block(long number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, (int)number);
    CHECK(!pthread_sigmask(SIG_BLOCK, &one, NULL));
    return one;
}

static void collect_later(long number)
{
    sigset_t one = block(number);
    CHECK(!kill(getpid(), (int)number));
    wait_undisturbed(300);
    CHECK(sigwaitinfo(&one, NULL) == number);
}

static void suspend(long number)
{
    sigset_t none;
    block(number);
    sigemptyset(&none);
    CHECK(!raise((int)number));
    sigsuspend(&none);
}

// The parent of a vfork waits as it would for NFS: only a signal that kills can end the wait.
static void wait_in_kernel(void)
{
    pid_t parent = getpid();
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        // NOLINTBEGIN(clang-analyzer-unix.Vfork)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        usleep(50000);
        kill(parent, SIGTERM);
        pause();
        // NOLINTEND(clang-analyzer-unix.Vfork)
        _exit(0);
    }
}

// The child takes the remaining steps.
static void fork_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        return;
    CHECK(waitpid(child, &status, 0) == child);
    printf("child %d\n", status);
    exit(0);
}

static void print_caught(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "SigCgt:", 7) == 0)
            printf("caught %llx\n", strtoull(line + 7, NULL, 16) & INT32_MAX);
    CHECK(status && !fclose(status));
}

static void take_step(const char *name, long value)
{
    ncclUniqueId id;
    // clang-format off
#define STEP(word, ...) if (strcmp(name, word) == 0) { __VA_ARGS__; STAY(); return; }
    STEP("id", CHECK(!ncclGetUniqueId(&id)))
    STEP("start", solo_start(&solo))
    STEP("reduce", model_step())
    STEP("busy", for (long i = 0; i < value; i += 50) model_step(), usleep(50000))
    STEP("load", litter(40); load_batch())
    STEP("spin", spin())
    STEP("wait", wait_undisturbed(value))
    STEP("threads", start_threads(value, idle_worker))
    STEP("corrupt", corrupt(value))
    STEP("jump", jump_to(value))
    STEP("crowd", start_threads(value, crashing_worker); pause())
    STEP("watchdog", start_threads(1, kill_then_exit))
    STEP("abort", abort())
    STEP("raise", raise((int)value))
    STEP("kill", kill(getpid(), (int)value))
    STEP("ignore", signal((int)value, SIG_IGN))
    STEP("handlers", print_handlers())
    STEP("caught", print_caught())
    STEP("chain", install(value, chain, "sigaction"))
    STEP("chain-unseen", install(value, chain, "__sigaction"))
    STEP("hand-back", install(value, hand_back, "sigaction"))
    STEP("collect", collect_later(value))
    STEP("suspend", suspend(value))
    STEP("vfork", wait_in_kernel())
    STEP("fork", fork_child())
    // clang-format on
    CHECK(!"a known step");
}

int main(int count, char **words)
{
    (void)count;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (remaining = words + 1; *remaining;) {
        char *value = *remaining++, *name = strsep(&value, "=");
        take_step(name, value ? strtol(value, NULL, 10) : 0);
    }
    return 0;
}
