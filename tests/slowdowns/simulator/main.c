// Draws a job and its faults, tunes them to a slowdown, writes the trace and prints the truth.
#include <jansson.h>
#include <stdio.h>

#include "tests/slowdowns/simulator/simulator.h"

#define LEAST_SLOWDOWN 0.12
#define MOST_SLOWDOWN 2.0
#define MOST_STRENGTH 500

static struct job job;

// Of the steps in which the faults act, without warm-up, evaluation and checkpoints.
static double time_at_fault(void)
{
    double total = 0;
    for (int step = job.plan.warm_up; step < job.plan.steps; step++)
        if (fault_level(&job, step) > 0 && !(step && is_due(step - 1, job.plan.save_every)))
            total += job.ended[step] - job.began[step];
    return total;
}

static double whole_time(void)
{
    return job.began[job.plan.steps] - job.began[0];
}

// Finds a strength at which this fault alone costs `wanted`, or up to 3% of that more.
static bool tune(struct fault *fault, double wanted, double sound_time)
{
    double aim = wanted * 1.015, low = 0, low_cost = 0, high = 0, high_cost = 0;
    fault->strength = wanted;
    for (int tries = 0; tries < 30 && fault->strength < MOST_STRENGTH; tries++) {
        engine_run(&job);
        double cost = time_at_fault() / sound_time - 1;
        if (cost >= wanted && cost <= wanted * 1.03)
            return true;
        *(cost < aim ? &low : &high) = fault->strength;
        *(cost < aim ? &low_cost : &high_cost) = cost;
        if (high)
            fault->strength =
                low + (high - low) * CLAMP((aim - low_cost) / (high_cost - low_cost), 0.1, 0.9);
        else
            fault->strength *= aim / MAX(cost, aim / 5);
    }
    return false;
}

static bool tune_each(struct dice *dice, double wanted, double sound_time)
{
    double strengths[MAX_FAULTS];
    for (int i = 0; i < job.fault_count; i++) {
        if (!tune(&job.faults[i], wanted ?: dice_scale(dice, LEAST_SLOWDOWN, MOST_SLOWDOWN / 1.03),
                  sound_time))
            return false;
        strengths[i] = job.faults[i].strength;
        job.faults[i].strength = 0;
    }
    for (int i = 0; i < job.fault_count; i++)
        job.faults[i].strength = strengths[i];
    if (job.fault_count > 1)
        engine_run(&job);
    return wanted || time_at_fault() / sound_time - 1 <= MOST_SLOWDOWN;
}

static json_t *describe_plan(const struct plan *plan)
{
    static const char *const gradients[] = {"after backward", "overlapped", "sharded"};
    const char *work = plan->one_f_one_b ? "1F1B" : "all forward first";
    work = plan->serves ? "serving" : plan->stages > 1 ? work : "training";
    return json_pack(
        "{ss ss si si si si si si si si si si si si sb sb sf sf}", "work", work, "gradients",
        plan->gathers_early ? "sharded, gathered early" : gradients[plan->gradients], "ranks",
        plan->ranks, "tensor", plan->tensor, "data", plan->data, "stages", plan->stages,
        "stage_stride", plan->stride[PIPELINE], "per_host", plan->per_host, "micro_batches",
        plan->micro_batches, "sync_every", plan->sync_every, "warm_up", plan->warm_up,
        "evaluate_every", plan->evaluate_every, "save_every", plan->save_every, "hiccup_step",
        plan->hiccup_step, "rank_0_saves", plan->rank_0_saves, "cupti", plan->uses_cupti, "noise",
        plan->noise, "launch", plan->launch);
}

static json_t *describe_faults(void)
{
    json_t *faults = json_array();
    for (const struct fault *fault = job.faults; fault < job.faults + job.fault_count; fault++) {
        json_t *culprits = json_array();
        for (int i = 0; i < fault->count; i++)
            json_array_append_new(culprits, json_integer(fault->first + i * fault->stride));
        json_array_append_new(faults, json_pack("{ss so sf}", "cause", fault_cause(fault),
                                                "culprits", culprits, "strength", fault->strength));
    }
    return faults;
}

static void print_truth(const struct kind *kind, double sound_whole, double sound_time)
{
    const struct timing *timing = &job.timing;
    const char *when = timing->off ? "intermittent" : timing->onset ? "from a step" : "throughout";
    json_t *steps = json_array();
    for (int step = 0; step < job.plan.steps; step++)
        json_array_append_new(steps, json_real(job.ended[step] - job.began[step]));
    json_t *truth = json_pack(
        "{ss so so ss si si si sf sf so}", "kind", kind->name, "plan", describe_plan(&job.plan),
        "faults", describe_faults(), "when", timing->grows ? "growing" : when, "onset",
        timing->onset, "on", timing->on, "off", timing->off, "slowdown", whole_time() / sound_whole,
        "slowdown_at_fault", time_at_fault() / sound_time, "steps", steps);
    json_dumpf(truth, stdout, JSON_REAL_PRECISION(6));
    json_decref(truth);
}

int main(int count, char **words)
{
    char *name = NULL;
    double wanted = 0;
    int most_ranks = MAX_RANKS;
    const GOptionEntry options[] = {
        {"kind", 0, 0, G_OPTION_ARG_STRING, &name, "Instead of a random one", "NAME"},
        {"slowdown", 0, 0, G_OPTION_ARG_DOUBLE, &wanted, "0.1 for steps 10% longer", "SHARE"},
        {"most-ranks", 0, 0, G_OPTION_ARG_INT, &most_ranks, "At least 16", "N"},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("NOISE SEED DIR");
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &count, &words, NULL) || count != 4 || most_ranks < 16 ||
        wanted < 0 || wanted > MOST_SLOWDOWN || (name && !kind_named(name)) ||
        g_mkdir_with_parents(words[3], 0700) != 0) {
        g_autofree char *help = g_option_context_get_help(context, true, NULL);
        fputs(help, stderr);
        return 2;
    }
    noise_load(words[1]);
    job.plan.seed = g_ascii_strtoull(words[2], NULL, 10);
    job.channels = g_ptr_array_new_with_free_func(g_free);
    struct dice dice = dice_for(job.plan.seed, UINT64_MAX, 0);
    const struct kind *kind = kind_draw(&dice);
    kind = name ? kind_named(name) : kind;
    g_free(name);
    for (;;) {
        plan_draw(&job, &dice, most_ranks, kind->in_serving);
        if (!kind_place(kind, &job, &dice))
            continue;
        engine_run(&job); // the twin: the same noise, and faults of no strength
        double sound_whole = whole_time(), sound_time = time_at_fault();
        if (!tune_each(&dice, wanted, sound_time))
            continue;
        trace_write(&job, words[3]);
        print_truth(kind, sound_whole, sound_time);
        return 0;
    }
}
