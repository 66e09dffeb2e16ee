#include <inttypes.h>
#include <jansson.h>

#include "analyzers/model/grouping.h"
#include "analyzers/model/nccl_terms.h"
#include "analyzers/model/statistics.h"
#include "analyzers/render/report.h"

enum {
    SCHEMA = 1
};

static json_t *strings(GPtrArray *lines)
{
    json_t *array = json_array();
    EACH (char, line, lines)
        json_array_append_new(array, json_string(line));
    return array;
}

static json_t *facts(GHashTable *table)
{
    json_t *object = json_object();
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(table), (GCompareFunc)g_strcmp0);
    for (GList *name = names; name; name = name->next)
        json_object_set_new(object, name->data,
                            json_string(g_hash_table_lookup(table, name->data)));
    return object;
}

static json_t *numbers(GPtrArray *ranks)
{
    json_t *array = json_array();
    EACH (struct rank, rank, ranks)
        json_array_append_new(array, json_integer(rank->number));
    return array;
}

static json_t *place_json(const struct place *place)
{
    const struct op *op = place->op;
    json_t *operation = op ? json_pack("{ss si so? so?}", "name", operation_name(op->operation),
                                       "communicator", op->member->comm->number, "number",
                                       op->capture && !op->graph ? NULL : json_integer(op->number),
                                       "graph", op->graph ? json_integer(op->graph) : NULL)
                           : NULL;
    return json_pack("{si so sI so?}", "rank", place->rank->number, "address",
                     json_sprintf("0x%" PRIx64, place->address), "bytes",
                     (json_int_t)MIN(place->size, INT64_MAX), "operation", operation);
}

// NULL if there are none.
static json_t *places_json(const GArray *places)
{
    json_t *array = places->len ? json_array() : NULL;
    for (unsigned i = 0; i < places->len; i++)
        json_array_append_new(array, place_json(&g_array_index(places, struct place, i)));
    return array;
}

// NULL with no split.
static json_t *split_json(const GArray *split)
{
    json_t *array = split ? json_array() : NULL;
    for (unsigned i = 0; split && i < split->len; i++) {
        const struct replica_share *share = AT(split, struct replica_share, i);
        json_array_append_new(array, json_pack("{so si}", "ranks", numbers(share->ranks),
                                               "micro_batches", share->micro_batches));
    }
    return array;
}

static json_t *impact_json(const struct impact *impact)
{
    json_t *ladder = json_array();
    for (unsigned i = 0; i < impact->advice->len; i++) {
        const struct advice *advice = AT(impact->advice, struct advice, i);
        json_array_append_new(
            ladder, json_pack("{ss so? sb so? ss so*}", "step", remedy_name(advice->remedy), "gain",
                              json_real(advice->gain), "recommended", advice->recommended,
                              "cost_seconds", json_real(advice->cost), "text", advice->text,
                              "split", split_json(advice->split)));
    }
    return json_pack("{sI so? so? so? so? ss so}", "since_step", (json_int_t)impact->since_step,
                     "until_step", impact->until_step < 0 ? NULL : json_integer(impact->until_step),
                     "slowdown", json_real(impact->slowdown), "share", json_real(impact->share),
                     "gpu_hours_lost", json_real(impact->gpu_hours), "tier",
                     tier_name(impact->tier), "advice", ladder);
}

json_t *render_finding_json(const struct finding *finding)
{
    const struct cause_row *cause = &cause_rows[finding->cause];
    json_t *object = json_pack(
        "{ss ss so so ss ss* ss so ss so*}", "kind", cause->kind, "cause", cause->id, "culprits",
        numbers(finding->culprits), "victims", numbers(finding->victims), "confidence",
        confidence_name(finding->confidence), "fault", fault_name(finding->fault), "summary",
        finding->summary, "evidence", strings(finding->evidence), "action", finding->action,
        "buffers", places_json(finding->places));
    if (finding->impact)
        json_object_update_new(object, impact_json(finding->impact));
    return object;
}

static json_t *steps_json(const struct pacing *pacing)
{
    json_t *changes = json_array();
    for (unsigned i = 0; i < pacing->changes->len; i++) {
        const struct change *change = AT(pacing->changes, struct change, i);
        json_array_append_new(changes, json_pack("{sI so?}", "step", (json_int_t)change->step,
                                                 "ratio", json_real(change->ratio)));
    }
    return json_pack("{sI so? sb so so?}", "count", (json_int_t)pacing->count, "seconds",
                     json_real(pacing->seconds), "windows", pacing->in_windows, "changes", changes,
                     "over_ideal", json_real(pacing->ideal_slowdown));
}

static json_t *layout_json(const struct pacing *pacing)
{
    json_t *stages = json_array();
    for (unsigned i = 0; i < pacing->stages->len; i++) {
        const struct stage *stage = AT(pacing->stages, struct stage, i);
        const struct bubbles *idle = &stage->bubbles;
        json_array_append_new(stages,
                              json_pack("{so so? s{so? so? so?}}", "ranks", numbers(stage->ranks),
                                        "compute", json_real(stage->compute), "bubbles", "warm_up",
                                        json_real(idle->warm_up), "steady", json_real(idle->steady),
                                        "drain", json_real(idle->drain)));
    }
    return json_pack("{si si si so}", "data", (int)pacing->data, "tensor", (int)pacing->tensor,
                     "pipeline", (int)MAX(pacing->stages->len, 1), "stages", stages);
}

static void add_pacing(json_t *root, const struct diagnosis *diagnosis)
{
    const struct pacing *pacing = diagnosis->pacing;
    json_object_set_new(root, "run_slowdown",
                        pacing ? json_real(diagnosis->run_slowdown) : json_null());
    json_object_set_new(root, "gpu_hours_lost",
                        pacing ? json_real(diagnosis->gpu_hours) : json_null());
    json_object_set_new(root, "steps", pacing ? steps_json(pacing) : json_null());
    json_object_set_new(root, "layout", pacing ? layout_json(pacing) : json_null());
}

static const char *state_of(const struct process *process)
{
    if (process->end.how)
        return process->end.how == END_EXIT ? "exited" : "vanished";
    return process->coverage.running ? "running" : "unknown";
}

static json_t *rank_json(const struct diagnosis *diagnosis, const struct rank *rank)
{
    const struct process *process = rank->process;
    const struct device *device = rank_device(rank);
    json_t *gpu = device ? json_pack("{sI ss ss}", "index", (json_int_t)rank->device, "uuid",
                                     device->uuid, "bus_id", device->bus_id)
                         : NULL;
    json_t *kernels = json_pack("{sI sI sI}", "launched", (json_int_t)process->kernels,
                                "timed_by_cupti", (json_int_t)process->cupti_kernels,
                                "timed_by_marks", (json_int_t)process->marked_kernels);
    return json_pack("{si ss sI sI sI so? ss ss? so? so sI}", "rank", rank->number, "host",
                     process->host, "operations", (json_int_t)rank->operations, "dropped",
                     (json_int_t)report_dropped(process), "pid", (json_int_t)process->pid, "gpu",
                     gpu, "state", state_of(process), "condition",
                     g_hash_table_lookup(diagnosis->conditions, rank), "exit_status",
                     process->end.how == END_EXIT ? json_integer(process->end.status) : NULL,
                     "kernels", kernels, "clock_offset_ns", (json_int_t)process->clock_offset);
}

static json_t *job_json(const struct job *job, unsigned index)
{
    g_autofree char *started = report_start_time(job);
    g_autofree char *ids = grouping_launcher_ids(job->processes->pdata[0]);
    return json_pack("{si ss si ss}", "index", (int)index, "started", started, "processes",
                     (int)job->processes->len, "launcher", ids);
}

static void add_jobs(json_t *root, const struct report *report)
{
    const struct job *job = report->diagnosis->job;
    json_t *others = json_array();
    for (unsigned i = 0; i < report->jobs->len; i++) {
        json_t *entry = job_json(report->jobs->pdata[i], i);
        if (report->jobs->pdata[i] != job) {
            json_array_append_new(others, entry);
            continue;
        }
        const struct process *first = ((struct rank *)job->ranks->pdata[0])->process;
        json_object_set_new(entry, "rank_numbering", json_string(report_numbering(job)));
        json_object_set_new(entry, "communicators", json_integer(job->comms->len));
        json_object_set_new(entry, "versions", facts(first->facts[FACT_VERSION]));
        json_object_set_new(entry, "settings", facts(first->facts[FACT_SETTING]));
        json_object_set_new(root, "job", entry);
    }
    json_object_set_new(root, "other_jobs", others);
}

void render_json(const struct report *report, FILE *out)
{
    const struct diagnosis *diagnosis = report->diagnosis;
    json_t *findings = json_array(), *ranks = json_array();
    EACH (struct finding, finding, diagnosis->findings)
        json_array_append_new(findings, render_finding_json(finding));
    EACH (struct rank, rank, diagnosis->job->ranks)
        json_array_append_new(ranks, rank_json(diagnosis, rank));
    json_t *slowdown = diagnosis->slowdown ? json_real(diagnosis->slowdown) : NULL;
    json_t *root = json_pack("{si ss so so so? so}", "schema", SCHEMA, "verdict",
                             verdict_name(diagnosis->verdict), "findings", findings, "notes",
                             strings(diagnosis->notes), "slowdown", slowdown, "ranks", ranks);
    add_pacing(root, diagnosis);
    add_jobs(root, report);
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(4) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(root);
}
