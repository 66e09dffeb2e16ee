/* Faults, and the healthy behaviour that resembles them. Steps count from 0. */
#include "tests/scenarios/job/job.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define STUCK_US (600 * 1000000LL)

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
        rank->mistake = options.fault;
        break;
    case PAUSE:
        sleep_us(50LL * options.delay_us);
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
    return rank->id == options.fault_rank && rank->step == options.fault_step;
}

void fault_before_step(struct rank *rank)
{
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
    if (options.fault == WRONG_ROOT)
        data_issue(rank, BROADCAST, rank->world, ELEMENTS, is_due(rank) ? 1 : 0);
}
