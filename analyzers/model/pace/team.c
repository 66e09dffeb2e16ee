// Keeps a team's history within bounds: the latest steps whole, and an even sample of the rest.
#include <stdlib.h>

#include "analyzers/model/pace/log.h"
#include "tracer/format/hash.h"

enum {
    EFFORT_BUDGET = 1 << 22,
    FEWEST_STEPS = 256,
    MOST_STEPS = 2048,
    MOST_GRAPHS = 256,
    FEWEST_GRAPHS = 4,
};

void team_free(struct team *team)
{
    g_ptr_array_unref(team->ranks);
    g_ptr_array_unref(team->steps);
    g_free(team);
}

int team_index(const struct team *team, const struct rank *rank)
{
    struct rank **found =
        bsearch(&rank, team->ranks->pdata, team->ranks->len, sizeof rank, rank_compare);
    return found && *found == rank ? (int)(found - (struct rank **)team->ranks->pdata) : -1;
}

static bool has_these_ranks(const struct team *team, GPtrArray *lanes)
{
    if (team->ranks->len != lanes->len)
        return false;
    EACH (struct lane, lane, lanes)
        if (team->ranks->pdata[lane->place] != lane->rank)
            return false;
    return true;
}

struct team *team_for(struct pace *pace, GPtrArray *lanes)
{
    EACH (struct team, known, pace->teams)
        if (has_these_ranks(known, lanes))
            return known;
    struct team *team = g_new0(struct team, 1);
    team->ranks = g_ptr_array_sized_new(lanes->len);
    team->steps = g_ptr_array_new_with_free_func((GDestroyNotify)step_free);
    team->weight = team->graph_weight = 1;
    EACH (struct lane, lane, lanes)
        g_ptr_array_add(team->ranks, lane->rank);
    g_ptr_array_add(pace->teams, team);
    return team;
}

// Which of two neighbours stays is left to chance, so as not to fall in with a period of the job's.
static void thin_steps(struct team *team)
{
    GPtrArray *steps = team->steps;
    unsigned old = steps->len * 3 / 4, kept = 0;
    for (unsigned i = 0; i < steps->len; i++) {
        struct step *step = steps->pdata[i], *next = steps->pdata[MIN(i + 1, old)];
        if (i + 1 < old && step->weight + next->weight <= team->weight) {
            double weight = step->weight + next->weight;
            bool keeps_next =
                !step->graph != !next->graph ? !step->graph : hash_mix(1, step->number) >> 40 & 1;
            step_free(keeps_next ? step : next);
            step = keeps_next ? next : step;
            step->weight = weight;
            i++;
        }
        steps->pdata[kept++] = step;
    }
    g_ptr_array_set_free_func(steps, NULL);
    g_ptr_array_set_size(steps, kept);
    g_ptr_array_set_free_func(steps, (GDestroyNotify)step_free);
}

// One graph stays for each stretch of `graph_weight` steps, and all of the latest.
static void thin_graphs(struct team *team, unsigned latest)
{
    int64_t stride = team->graph_weight;
    struct step *holder = NULL;
    for (unsigned i = team->steps->len; i-- > 0;) {
        struct step *step = team->steps->pdata[i];
        if (!step->graph || (latest && latest--))
            continue;
        if (!holder || holder->number / stride != step->number / stride) {
            holder = step;
            continue;
        }
        bool replaces = hash_mix(stride, step->number) > hash_mix(stride, holder->number);
        g_clear_pointer(replaces ? &holder->graph : &step->graph, graph_free);
        holder = replaces ? step : holder;
    }
}

static unsigned count_graphs(const struct team *team, size_t *nodes)
{
    unsigned count = 0;
    *nodes = 0;
    EACH (struct step, step, team->steps) {
        count += step->graph != NULL;
        *nodes += step->graph ? step->graph->first[team->ranks->len] : 0;
    }
    return count;
}

static void keep_graphs_within(struct team *team, size_t capacity)
{
    size_t nodes;
    unsigned count = count_graphs(team, &nodes);
    unsigned room = CLAMP(capacity * count / MAX(nodes, 1), FEWEST_GRAPHS, MOST_GRAPHS);
    for (unsigned goal = count > room ? room * 3 / 4 : count; count > goal;) {
        thin_graphs(team, room / 4);
        count = count_graphs(team, &nodes);
        team->graph_weight *= count > goal ? 2 : 1;
    }
}

void team_add_step(struct team *team, struct step *step, unsigned graph_capacity)
{
    step->number = team->step_count++;
    step->weight = 1;
    g_ptr_array_add(team->steps, step);
    unsigned room = CLAMP(EFFORT_BUDGET / team->ranks->len, FEWEST_STEPS, MOST_STEPS);
    for (unsigned goal = team->steps->len > room ? room * 3 / 4 : room; team->steps->len > goal;) {
        thin_steps(team);
        team->weight *= team->steps->len > goal ? 2 : 1;
    }
    // Counting them is a pass over the history, which small steps need not pay for each time.
    if (step->graph && (step->number % 16 == 0 ||
                        step->graph->first[team->ranks->len] > graph_capacity / MOST_GRAPHS))
        keep_graphs_within(team, graph_capacity);
}
