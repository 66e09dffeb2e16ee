/* Faults, and the healthy behaviour that resembles them. Steps count from 0. */
#include "tests/scenarios/job/job.h"
#include "tests/standin/trouble.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define STUCK_US (600 * 1000000LL)

/* False on real NCCL, where the job must make the trouble itself. */
static bool ask_standin(enum trouble trouble)
{
    __typeof__(standin_nccl_suffer) *suffer = dlsym(RTLD_DEFAULT, "standin_nccl_suffer");
    if (suffer)
        suffer(trouble);
    return suffer != NULL;
}

static void touch_forbidden_page(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
}

static void strike_once(struct rank *rank)
{
    switch (options.fault) {
    case SLOW_GPU:
        gpu_set_compute_us(rank, (int64_t)options.compute_us + options.delay_us);
        break;
    case STUCK_KERNEL:
        gpu_set_compute_us(rank, STUCK_US);
        break;
    case STOP:
        for (;;)
            pause();
    case KILL:
        raise(SIGKILL);
        break;
    case EXIT:
        exit(3);
    case WRONG_OP:
    case WRONG_COUNT:
    case WRONG_TYPE:
    case WRONG_REDUCTION:
    case GPU_ERROR:
        rank->mistake = options.fault;
        break;
    case PAUSE:
        sleep_us(50LL * options.delay_us);
        break;
    case SUSPEND:
    case SUSPEND_BRIEFLY:
        raise(SIGSTOP);
        break;
    case SEGFAULT:
        touch_forbidden_page();
        break;
    case DEAD_PATH:
        /* On real NCCL, the kernel waits behind this until its new sockets drop packets. */
        if (!ask_standin(TROUBLE_DEAD_PATH))
            gpu_set_compute_us(rank, 2000000);
        break;
    case NETWORK_ERROR:
        if (!ask_standin(TROUBLE_NETWORK_ERROR))
            network_close_input();
        break;
    case STUCK_CALL:
        if (!ask_standin(TROUBLE_STUCK_CALL))
            quit(EXIT_SKIP, "only the stand-in has this bug to order");
        break;
    default:
        break;
    }
}

static int recurring_delays(const struct rank *rank)
{
    if (options.fault == ROTATING)
        return rank->id == rank->step % options.ranks;
    if (rank->id != options.fault_rank)
        return 0;
    if (options.fault == CHECKPOINT)
        return (rank->step - options.fault_step) % 10 == 0 ? 5 : 0;
    return options.fault == SLOW_HOST;
}

static bool is_due(const struct rank *rank)
{
    bool is_struck = rank->id == options.fault_rank || options.fault == DEAD_PATH;
    return is_struck && rank->step == options.fault_step;
}

bool is_slipping_rank(const struct rank *rank)
{
    return options.fault == SLIP && rank->id == options.fault_rank;
}

bool is_slipping_step(const struct rank *rank)
{
    return options.fault == SLIP && rank->step == options.fault_step;
}

bool slips_now(const struct rank *rank)
{
    return options.fault == SLIP && is_due(rank);
}

bool is_last_step(const struct rank *rank)
{
    return rank->step == options.steps - 1;
}

void fault_before_start(int id)
{
    if (options.fault == NO_MEMORY && id == options.fault_rank)
        setenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=2G", 1);
}

void fault_before_set_up(struct rank *rank)
{
    bool is_culprit = rank->id == options.fault_rank;
    if (options.fault == NO_MEMORY && is_culprit && !ask_standin(TROUBLE_NO_MEMORY))
        gpu_fill_memory();
}

void fault_before_step(struct rank *rank)
{
    bool hits_network = options.fault == DEAD_PATH || options.fault == NETWORK_ERROR;
    if (hits_network && rank->step == 0)
        network_note_sockets();
    if (rank->step < options.fault_step)
        return;
    if (options.fault == CANCEL)
        sem_post(&board->cancel);
    if (is_due(rank))
        strike_once(rank);
    int64_t delays = recurring_delays(rank);
    if (delays)
        sleep_us(delays * options.delay_us);
}

void fault_after_step(struct rank *rank)
{
    if (options.fault == DEAD_PATH && is_due(rank))
        network_drop_packets();
    if (options.fault == WRONG_ROOT)
        data_issue(rank, BROADCAST, rank->world, ELEMENTS, is_due(rank) ? 1 : 0);
}
