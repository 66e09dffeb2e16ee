// Does what real jobs do to a tracer. Each argument is a step: NAME or NAME=VALUE.
#include <cupti.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/solo.h"

static struct solo solo;
static CUgraphExec executable;
static char **remaining;

static long number(const char *value)
{
    return strtol(value, NULL, 10);
}

static void *thread_calls(void *all_done)
{
    struct solo own;
    solo_start(&own);
    solo_launch(&own, 5);
    CHECK(!cuStreamSynchronize(own.stream));
    // All stay alive together, so that the rings run out.
    pthread_barrier_wait(all_done);
    return NULL;
}

static void run_threads(long count)
{
    pthread_t threads[100];
    pthread_barrier_t all_done;
    CHECK(count <= 100 && !pthread_barrier_init(&all_done, NULL, count));
    for (long i = 0; i < count; i++)
        CHECK(!pthread_create(&threads[i], NULL, thread_calls, &all_done));
    for (long i = 0; i < count; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

static void *exit_here(void *status)
{
    exit((int)(intptr_t)status);
}

// The child takes the steps up to "join".
static void fork_child(void)
{
    pid_t child = fork();
    if (child == 0)
        return;
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    while (strcmp(*remaining++, "join") != 0)
        continue;
}

// Files that take the place of closed descriptors must get only what the job writes.
static void close_and_reuse(void)
{
    for (int round = 0; round < 300; round++) {
        for (int file = 3; file < 64; file++)
            close(file);
        int file = open("job-file", O_WRONLY | O_CREAT | O_APPEND, 0600);
        solo_call(&solo, 1);
        usleep(2000);
        CHECK(file >= 0 && write(file, "x", 1) == 1);
    }
}

static _Thread_local volatile sig_atomic_t handled_here;

static void note_handler(int signal_number)
{
    (void)signal_number;
    handled_here = true;
}

// With the signal blocked here, only a thread of Laggard's could take it.
static void check_signals(void)
{
    for (int signal_number = 1; signal_number < 32; signal_number++) {
        struct sigaction action;
        CHECK(!sigaction(signal_number, NULL, &action));
        printf("%d", action.sa_handler == SIG_DFL);
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    CHECK(signal(SIGUSR1, note_handler) != SIG_ERR && !pthread_sigmask(SIG_BLOCK, &blocked, NULL));
    CHECK(!kill(getpid(), SIGUSR1));
    usleep(100000);
    CHECK(!pthread_sigmask(SIG_UNBLOCK, &blocked, NULL) && handled_here);
}

static void check_errno(void)
{
    for (int i = 0; i < 2; i++) {
        errno = EDOM;
        CHECK(!ncclGroupStart() && errno == EDOM);
        CHECK(!ncclGroupEnd() && errno == EDOM);
        CHECK(ncclGroupEnd() == ncclInvalidUsage);
    }
}

static void capture(long launches, bool keep)
{
    CUgraph graph;
    CHECK(!cuStreamBeginCapture(solo.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    solo_launch(&solo, launches);
    // Long enough for Laggard's poller to have come round during the capture.
    usleep(keep ? 20000 : 0);
    CHECK(!cuStreamEndCapture(solo.stream, &graph));
    if (keep)
        CHECK(!cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(!cuGraphDestroy(graph));
}

#define CUPTI(name) ((__typeof__(name) *)dlsym(cupti, #name))
static void *cupti;

static void lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(*size = 1 << 20);
    *max_records = 0;
}

static void print_kernels(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)id;
    CHECK(size == 1 << 20);
    for (CUpti_Activity *record = NULL; !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record);)
        printf("profiler saw %s\n", ((CUpti_ActivityKernel9 *)record)->name);
    free(buffer);
}

static void ignore_callback(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *data)
{
    (void)user, (void)domain, (void)id, (void)data;
}

static void start_profiler(void)
{
    CUpti_SubscriberHandle subscriber;
    CHECK((cupti = dlopen("libcupti.so.13", RTLD_NOW)));
    CHECK(!CUPTI(cuptiSubscribe)(&subscriber, ignore_callback, NULL));
    CHECK(!CUPTI(cuptiActivityRegisterCallbacks)(lend, print_kernels));
    CHECK(!CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

static void print_status(const char *field)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            fputs(line, stdout);
    CHECK(status && !fclose(status));
}

// Calls at a steady pace until a file appears.
static void call_until(const char *path)
{
    long calls = 0;
    for (; access(path, F_OK) != 0; calls += 200) {
        solo_call(&solo, 200);
        usleep(1000);
    }
    printf("calls %ld\n", calls);
}

static CUdeviceptr buffer;

static void allocate(long size)
{
    CUcontext context;
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    CHECK(!cuMemAlloc(&buffer, size));
}

static void *churn(void *rounds)
{
    CUcontext context;
    CHECK(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    for (intptr_t i = 0; i < (intptr_t)rounds; i++) {
        CUdeviceptr own;
        CHECK(!cuMemAlloc(&own, 64) && !cuMemFree(own));
    }
    return NULL;
}

static void churn_in_threads(long rounds)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(!pthread_create(&threads[i], NULL, churn, (void *)rounds));
    for (int i = 0; i < 4; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

static void compute(long milliseconds)
{
    static uint64_t nanos;
    uint64_t *duration = &nanos;
    CUmodule module;
    CUfunction kernel;
    nanos = milliseconds * 1000000;
    CHECK(!cuModuleLoadData(&module, "") && !cuModuleGetFunction(&kernel, module, "job_compute"));
    CHECK(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, solo.stream, (void *[]){&duration}, NULL));
}

static void take_step(const char *name, char *value)
{
    pthread_t thread;
    ncclUniqueId id;
    // clang-format off
#define STEP(word, ...) if (strcmp(name, word) == 0) { __VA_ARGS__; return; }
    STEP("id", CHECK(!ncclGetUniqueId(&id)))
    STEP("start", solo_start(&solo))
    STEP("call", solo_call(&solo, number(value)))
    STEP("paced", for (long i = number(value); i > 0; i -= 1000) solo_call(&solo, 1000), usleep(700))
    STEP("call-until", call_until(value))
    STEP("launch", solo_launch(&solo, number(value)))
    STEP("capture", capture(number(value), true))
    STEP("recapture", for (long i = number(value); i > 0; i--) capture(1, false))
    STEP("replay", for (long i = number(value); i > 0; i--) CHECK(!cuGraphLaunch(executable, solo.stream)))
    STEP("sync", CHECK(!cuStreamSynchronize(solo.stream)))
    STEP("compute", compute(number(value)))
    STEP("allocate", allocate(number(value)))
    STEP("free", CHECK(!cuMemFree(buffer)))
    STEP("churn", churn_in_threads(number(value)))
    STEP("reduce", CHECK(!ncclAllReduce((void *)buffer, (void *)buffer, number(value), ncclFloat, ncclSum, solo.comm, solo.stream)))
    STEP("bad-root", CHECK(ncclBcast((void *)buffer, 1 << 30, ncclFloat, 9, solo.comm, solo.stream)))
    STEP("destroy", CHECK(!ncclCommDestroy(solo.comm)))
    STEP("reset", CHECK(!cuDevicePrimaryCtxReset(0)))
    STEP("threads", run_threads(number(value)))
    STEP("fork", fork_child())
    STEP("join", exit(0))
    STEP("exec", execv(remaining[-1] + strlen("exec="), remaining - 1))
    STEP("closefrom", close_and_reuse())
    STEP("signals", check_signals())
    STEP("errno", check_errno())
    STEP("chdir", CHECK(!mkdir(value, 0700) && !chdir(value)))
    STEP("setenv", CHECK(!putenv(value)))
    STEP("unsetenv", CHECK(!unsetenv(value)))
    STEP("getenv", puts(getenv(value) ?: "unset"))
    STEP("status", print_status(value))
    STEP("sleep", usleep(1000 * number(value)))
    STEP("profile", start_profiler())
    STEP("profiled", CHECK(!CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
                     CHECK(!CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)))
    STEP("exit-in-thread", pthread_create(&thread, NULL, exit_here, (void *)number(value)); pause())
    STEP("end-main-thread", pthread_exit(NULL))
    STEP("_exit", _exit((int)number(value)))
    STEP("kill", raise(SIGKILL))
    // clang-format on
    CHECK(!"a known step");
}

int main(int count, char **words)
{
    (void)count;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (remaining = words + 1; *remaining;) {
        char name[32] = "", *word = *remaining++;
        size_t size = strcspn(word, "=");
        CHECK(size < sizeof name);
        memcpy(name, word, size);
        take_step(name, word + size + (word[size] == '='));
    }
    return 0;
}
