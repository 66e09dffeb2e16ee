#include "analyzers/model/pace/replay.h"

#include <math.h>

struct runner {
    unsigned started; // the next node to start
    unsigned ended;   // the first whose end is not in the frontier
    double frontier;
};

struct arrivals {
    double latest;
    unsigned count;
};

struct run {
    const struct graph *graph;
    struct variant variant;
    double *starts;
    struct arrivals *arrivals;
    bool is_forced; // times that contradict each other have closed a cycle
};

// NAN while it waits for another rank.
static double end_of(const struct run *run, unsigned index)
{
    const struct node *node = &run->graph->nodes[index];
    const struct arrivals *arrivals = &run->arrivals[node->meeting];
    double ready = run->starts[index];
    if (node->takes && arrivals->count < run->graph->meetings[node->meeting].givers &&
        !run->is_forced)
        return NAN;
    return (node->takes ? fmax(ready, arrivals->latest) : ready) +
           run->variant.transfers[node->meeting];
}

static double end_of_all(const struct run *run, struct runner *runner)
{
    for (; runner->ended < runner->started; runner->ended++) {
        double end = end_of(run, runner->ended);
        if (isnan(end))
            return NAN;
        runner->frontier = fmax(runner->frontier, end);
    }
    return runner->frontier;
}

// True if it got any further.
static bool advance(struct run *run, struct runner *runner, unsigned end)
{
    unsigned first = runner->started;
    for (unsigned i = first; i < end; i = ++runner->started) {
        const struct node *node = &run->graph->nodes[i];
        double event = !node->back         ? end_of_all(run, runner)
                       : node->after_start ? run->starts[i - node->back]
                                           : end_of(run, i - node->back);
        if (isnan(event))
            break;
        run->is_forced = false;
        run->starts[i] = event + fmaxf(run->variant.delays[i], 0);
        struct arrivals *arrivals = &run->arrivals[node->meeting];
        arrivals->count += node->gives;
        arrivals->latest = node->gives ? fmax(arrivals->latest, run->starts[i]) : arrivals->latest;
    }
    return runner->started > first;
}

static void run_graph(struct run *run, struct runner *runners, unsigned count)
{
    const unsigned *first = run->graph->first;
    g_autofree unsigned *active = g_new(unsigned, count);
    for (unsigned i = 0; i < count; i++) {
        runners[i].started = runners[i].ended = first[i];
        active[i] = i;
    }
    for (unsigned left = count, kept; left > 0; left = kept) {
        bool advanced = false;
        kept = 0;
        for (unsigned i = 0; i < left; i++) {
            unsigned place = active[i];
            advanced |= advance(run, &runners[place], first[place + 1]);
            if (runners[place].started < first[place + 1])
                active[kept++] = place;
        }
        run->is_forced = !advanced;
    }
    for (unsigned i = 0; i < count; i++)
        end_of_all(run, &runners[i]);
}

static void run_step(const struct team *team, const struct step *step, struct runner *runners,
                     variant_editor *edit, const void *context)
{
    const struct graph *graph = step->graph;
    unsigned count = graph->first[team->ranks->len];
    g_autofree float *delays = g_new(float, count);
    g_autofree float *transfers = g_new(float, graph->meeting_count);
    g_autofree double *starts = g_new(double, count);
    g_autofree struct arrivals *arrivals = g_new0(struct arrivals, graph->meeting_count);
    for (unsigned i = 0; i < count; i++)
        delays[i] = graph->nodes[i].delay;
    for (unsigned i = 0; i < graph->meeting_count; i++)
        transfers[i] = graph->meetings[i].transfer;
    struct run run = {graph, {step, delays, transfers}, starts, arrivals, false};
    if (edit)
        edit(&run.variant, context);
    run_graph(&run, runners, team->ranks->len);
}

double replay_steps(const struct team *team, GPtrArray *steps, variant_editor *edit,
                    const void *context)
{
    g_autofree struct runner *runners = g_new0(struct runner, team->ranks->len);
    // Ranks begin a step at different times, and a step run beforehand puts them there.
    run_step(team, steps->pdata[steps->len - 1], runners, edit, context);
    double began = runners[0].frontier;
    EACH (struct step, step, steps)
        run_step(team, step, runners, edit, context);
    return runners[0].frontier - began;
}
