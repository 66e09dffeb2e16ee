#include <inttypes.h>
#include <jansson.h>

#include "analyzers/model/grouping.h"
#include "analyzers/model/nccl_terms.h"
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

json_t *render_finding_json(const struct finding *finding)
{
    const struct cause_row *cause = &cause_rows[finding->cause];
    return json_pack("{ss ss so so ss ss* ss so ss so*}", "kind", cause->kind, "cause", cause->id,
                     "culprits", numbers(finding->culprits), "victims", numbers(finding->victims),
                     "confidence", confidence_name(finding->confidence), "fault",
                     fault_name(finding->fault), "summary", finding->summary, "evidence",
                     strings(finding->evidence), "action", finding->action, "buffers",
                     places_json(finding->places));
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
    add_jobs(root, report);
    json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(4) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(root);
}
