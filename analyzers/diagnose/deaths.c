// Did a rank die, or stop, while the job ran on? Launchers kill the survivors, so a death after
// the first must show that it was no consequence.
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/host.h"

// Twice the interval of the heartbeat.
#define SIGN_OF_LIFE (20 * MILLISECOND)
// How far apart one order to kill a job is taken to reach its hosts.
#define KILL_SPREAD (400 * MILLISECOND)

enum {
    STATUS_OF_SIGNAL = 128, // as shells and signal handlers pass one on
    MAX_LATER_DEATHS = 8,
};

// From the most telling to the least.
enum manner {
    MANNER_CRASH,
    MANNER_EXIT,
    MANNER_KILL,
    MANNER_ASKED, // by a signal that launchers, schedulers and keyboards send
};

struct death {
    const struct process *process;
    enum manner manner;
    int64_t time; // when it began to go down
};

bool process_crashed(const struct process *process)
{
    int64_t signal = process->state->signal.number;
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

static enum manner manner_of(const struct process *process)
{
    bool exited = process->end.how == END_EXIT;
    uint64_t signal = exited ? (uint64_t)process->end.status - STATUS_OF_SIGNAL
                             : (uint64_t)process->state->signal.number;
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT)
        return MANNER_ASKED;
    return exited ? MANNER_EXIT : process_crashed(process) ? MANNER_CRASH : MANNER_KILL;
}

// A process that had left all its communicators was done, and may simply have called exec.
static bool died(const struct process *process)
{
    if (!process->end.how || process_ended_well(process))
        return false;
    EACH (struct member, member, process->members)
        if (!member->left || member->gave_up)
            return true;
    return false;
}

// Watchdogs end in SIGABRT, so that one is often an answer to something else.
static bool is_fault(const struct death *death)
{
    return death->manner == MANNER_CRASH && death->process->state->signal.number != SIGABRT;
}

// It timed out, or saw a peer fail, and its death only followed.
static bool was_victim(const struct inquiry *inquiry, const struct death *death)
{
    const struct standing *standing = process_standing(inquiry, death->process);
    bool out_of_the_blue = is_fault(death) && standing->gave_up == FOREVER;
    return saw_peer_fail(death->process) ||
           (standing->waiting_since != FOREVER && !out_of_the_blue);
}

static const char *words_signal(int64_t number)
{
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),
        NAMED(SIGTRAP), NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),
        NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE),
        NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGSYS)};
    const char *name = (uint64_t)number < G_N_ELEMENTS(names) ? names[number] : NULL;
    return name ?: words_format("signal %" PRId64, number);
}

static const char *words_fate(const struct process *process, enum cause *cause)
{
    int64_t signal = process->state->signal.number;
    *cause = process->end.how == END_EXIT ? CAUSE_FAILED_EXIT
             : process_crashed(process)   ? CAUSE_CRASHED
                                          : CAUSE_KILLED;
    if (*cause == CAUSE_FAILED_EXIT)
        return words_format("exited with status %" PRId64, process->end.status);
    if (!signal)
        return "died without exiting: by SIGKILL, or the out-of-memory killer";
    return words_format("%s %s", *cause == CAUSE_CRASHED ? "crashed with" : "was ended by",
                        words_signal(signal));
}

static void describe_death(struct finding *finding, const struct process *dead)
{
    const struct rank *rank = dead->ranks->pdata[0];
    const struct record_signal *signal = &dead->state->signal;
    ADD_LINE(finding->evidence, "pid %" PRId64 " had issued %" PRId64 " operations%s", dead->pid,
             rank->operations, dead->end.how == END_VANISHED ? ", and ran no exit handler" : "");
    if (signal->sender && signal->sender != dead->pid)
        ADD_LINE(finding->evidence, "pid %" PRId64 " sent the signal", signal->sender);
    else if (signal->number == SIGSEGV || signal->number == SIGBUS)
        ADD_LINE(finding->evidence, "thread %" PRId64 " faulted at address 0x%" PRIx64, signal->tid,
                 (uint64_t)signal->address);
    if (dead->first_error.time)
        ADD_LINE(finding->evidence, "it had got %s", words_error(&dead->first_error));
}

// Who was still there after a death.
struct survival {
    unsigned ranks, ranks_for_long;
    int64_t longest;
    int64_t first_kill, last_kill; // how long after it others were killed outright; 0 if none was
};

static struct survival survival_after(const struct inquiry *inquiry, const struct death *death)
{
    struct survival survival = {0};
    EACH (struct process, process, inquiry->job->processes) {
        int64_t outlived = inquiry_outlived(inquiry, process, death->process, death->time);
        if (process == death->process ||
            (outlived <= ordering_margin(death->process, process) && !saw_peer_fail(process)))
            continue;
        survival.ranks += process->ranks->len;
        survival.ranks_for_long += outlived >= SHORTEST_STALL ? process->ranks->len : 0;
        survival.longest = MAX(survival.longest, outlived);
        if (!process->end.how || manner_of(process) != MANNER_KILL)
            continue;
        survival.first_kill = MIN(survival.first_kill ?: FOREVER, MAX(outlived, 1));
        survival.last_kill = MAX(survival.last_kill, outlived);
    }
    return survival;
}

static void report(struct inquiry *inquiry, const struct death *death, GPtrArray *culprits)
{
    struct survival survival = survival_after(inquiry, death);
    enum cause cause;
    const char *fate = words_fate(death->process, &cause);
    bool is_sure = survival.longest >= inquiry->threshold || death->manner == MANNER_CRASH;
    struct finding *finding = diagnosis_add(inquiry->diagnosis, cause, is_sure ? CERTAIN : LIKELY,
                                            death->time, "%s %s.", words_who(culprits), fate);
    if (inquiry_are_few(inquiry, culprits))
        inquiry_blame(inquiry, finding, culprits);
    describe_death(finding, death->process);
    if (survival.ranks > 0)
        ADD_LINE(finding->evidence, "the job outlived it by %s", words_duration(survival.longest));
}

// A launcher answers a death within moments, by asking the others to stop. A cancellation asks
// first.
static bool preceded_all_asking(const struct job *job, const struct death *death)
{
    int64_t lead = death->manner == MANNER_EXIT ? 0 : SIGN_OF_LIFE;
    bool any = false;
    EACH (struct process, process, job->processes) {
        if (!process->end.how || manner_of(process) != MANNER_ASKED)
            continue;
        bool same_clock = process->boot == death->process->boot;
        if (last_seen(process) - death->time <=
            lead - (same_clock ? 0 : ordering_margin(process, death->process) - ORDERING_MARGIN))
            return false;
        any = true;
    }
    return any;
}

// Launchers and schedulers end all the processes of a host together.
static bool was_singled_out(const struct job *job, const struct death *death)
{
    bool has_neighbour = false;
    EACH (struct process, process, job->processes) {
        if (process == death->process || strcmp(process->host, death->process->host) != 0)
            continue;
        bool was_asked = process->end.how && manner_of(process) == MANNER_ASKED;
        has_neighbour |=
            last_seen(process) - death->time > (was_asked ? SIGN_OF_LIFE : ORDERING_MARGIN);
    }
    return has_neighbour;
}

// A cancellation reaches hosts at different times, but then no gap in it stands out.
static bool looks_cancelled(const struct inquiry *inquiry, const struct death *first,
                            GPtrArray *culprits)
{
    const struct job *job = inquiry->job;
    struct survival survival = survival_after(inquiry, first);
    bool is_alone = culprits->len == first->process->ranks->len;
    if (first->manner == MANNER_CRASH ||
        (is_alone && first->manner != MANNER_ASKED && preceded_all_asking(job, first)))
        return false;
    if (survival.ranks == 0 || !inquiry_are_few(inquiry, culprits))
        return true;
    if (first->manner == MANNER_ASKED)
        return 2 * survival.ranks_for_long <= survival.ranks;
    if (first->manner == MANNER_EXIT || survival.ranks_for_long || was_singled_out(job, first))
        return false;
    bool stands_out = !survival.first_kill || (survival.first_kill > KILL_SPREAD &&
                                               survival.last_kill <= 2 * survival.first_kill);
    return !is_alone || survival.longest < ORDERING_MARGIN || !stands_out;
}

// The deaths that cannot be told from the first by their times. The most telling manner leads.
static void judge_first_deaths(struct inquiry *inquiry, const GArray *deaths)
{
    const struct death *first = (const struct death *)deaths->data, *end = first, *leader = first;
    for (; end < first + deaths->len &&
           end->time - first->time <= ordering_margin(first->process, end->process);
         end++)
        leader = end->manner < leader->manner ? end : leader;
    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    for (const struct death *death = first; death < end; death++)
        if (death->manner == leader->manner)
            g_ptr_array_extend(culprits, death->process->ranks, NULL, NULL);
    if (!looks_cancelled(inquiry, leader, culprits))
        report(inquiry, leader, culprits);
}

// The first end on its host, apart from those that are known to be faults.
static bool led_its_host(const struct inquiry *inquiry, const struct death *death)
{
    int64_t lead = is_fault(death) ? 0 : SIGN_OF_LIFE;
    EACH (struct process, process, inquiry->job->processes) {
        if (process == death->process || !process->end.how ||
            process_standing(inquiry, process)->fault ||
            strcmp(process->host, death->process->host) != 0)
            continue;
        bool is_telling = is_fault(death) || manner_of(process) == MANNER_ASKED;
        if (last_seen(process) - death->time <= (is_telling ? lead : SHORTEST_STALL))
            return false;
    }
    return true;
}

// An exit or an abort can answer a failure elsewhere, through channels that the trace does not see.
static bool is_independent(const struct inquiry *inquiry, const struct death *death)
{
    const struct job *job = inquiry->job;
    if ((!is_fault(death) && death->manner != MANNER_KILL) || !led_its_host(inquiry, death))
        return false;
    bool job_ran_on = 2 * survival_after(inquiry, death).ranks_for_long >= job->ranks->len;
    return job_ran_on ||
           (inquiry->diagnosis->findings->len > 0 && death->time < inquiry->stalled_at &&
            (is_fault(death) || was_singled_out(job, death)));
}

static bool follows_trouble(const struct inquiry *inquiry, const struct death *death)
{
    const struct finding *first = inquiry_first_finding(inquiry);
    // A mismatch or a stop can end in an exit or an abort, but kills nobody.
    bool could_follow =
        first && (finding_is(first, "error") || (death->manner != MANNER_KILL && !is_fault(death)));
    if (death->time > inquiry->stalled_at || (could_follow && death->time >= first->time))
        return true;
    EACH (struct process, process, inquiry->job->processes) {
        int64_t time =
            saw_peer_fail(process) ? job_time(process, process->first_error.time) : FOREVER;
        if (death->time - time > ordering_margin(process, death->process) ||
            (process_standing(inquiry, process)->fault && died(process) &&
             last_seen(process) < death->time))
            return true;
    }
    return false;
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE(((const struct death *)left)->time, ((const struct death *)right)->time);
}

void diagnose_deaths(struct inquiry *inquiry)
{
    g_autoptr(GArray) deaths = g_array_new(false, false, sizeof(struct death));
    EACH (struct process, process, inquiry->job->processes) {
        const struct standing *standing = process_standing(inquiry, process);
        struct death death = {process, manner_of(process),
                              MIN(last_seen(process), standing->gave_up)};
        if (died(process) && !standing->fault && !standing->is_stopped &&
            !was_victim(inquiry, &death))
            g_array_append_val(deaths, death);
    }
    g_array_sort(deaths, earliest_first);
    if (deaths->len > 0 && !follows_trouble(inquiry, (struct death *)deaths->data))
        judge_first_deaths(inquiry, deaths);
    for (unsigned i = 0, tried = 0; i < deaths->len && tried < MAX_LATER_DEATHS; i++) {
        const struct death *death = &g_array_index(deaths, struct death, i);
        if (process_standing(inquiry, death->process)->fault || death->manner == MANNER_ASKED)
            continue;
        tried++;
        if (is_independent(inquiry, death))
            report(inquiry, death, death->process->ranks);
    }
}
