// Does a rank run a version of NCCL, or a combination, with a published problem?
#include <stdio.h>
#include <string.h>

#include "analyzers/diagnose/config_checks.h"
#include "analyzers/diagnose/config_tables.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/configuration.h"
#include "tracer/policy/conditions.h"
#include "tracer/policy/version.h"

struct surroundings {
    char ranks[16], hosts[16];
    const struct process *process;
};

static const char *value_of(const char *name, void *data)
{
    const struct surroundings *surroundings = data;
    if (strcmp(name, "RANKS") == 0)
        return surroundings->ranks;
    if (strcmp(name, "HOSTS") == 0)
        return surroundings->hosts;
    return g_hash_table_lookup(surroundings->process->facts[FACT_SETTING], name);
}

static bool applies(const struct known_problem *row, struct surroundings *surroundings,
                    const struct process *process)
{
    surroundings->process = process;
    const char *architecture = g_hash_table_lookup(process->facts[FACT_HOST], "architecture");
    struct situation situation = {configuration_nccl_version(process), architecture ?: "", value_of,
                                  surroundings};
    return situation.nccl_version != NCCL_VERSION_UNKNOWN &&
           conditions_test(row->conditions, &situation) == TRUTH_YES;
}

static const char *describe(const struct known_problem *row, const struct rank *rank)
{
    GString *phrase = g_string_new("");
    g_string_printf(phrase, "NCCL " VERSION_FORMAT " %s",
                    VERSION_PARTS(configuration_nccl_version(rank->process)), row->problem);
    return words_keep(phrase);
}

// Says whether some rank that is stuck in a call has this problem.
static bool explain_stuck_calls(struct diagnosis *diagnosis, const struct known_problem *row,
                                GPtrArray *affected)
{
    bool any = false;
    EACH (struct finding, finding, diagnosis->findings) {
        bool matches = finding->cause == CAUSE_STUCK_IN_CALL && finding->culprits->len > 0;
        EACH (struct rank, culprit, finding->culprits)
            matches = matches && g_ptr_array_find(affected, culprit, NULL);
        if (!matches)
            continue;
        ADD_LINE(finding->evidence, "known bug: %s; see %s",
                 describe(row, finding->culprits->pdata[0]), row->source);
        g_free(finding->action);
        finding->action = g_strconcat(
            row->remedy, " Do not drain the host: the known bug accounts for this hang.", NULL);
        any = true;
    }
    return any;
}

static void report(struct diagnosis *diagnosis, const struct known_problem *row,
                   GPtrArray *affected)
{
    if (row->hangs_in_call && explain_stuck_calls(diagnosis, row, affected))
        return;
    const char *problem = describe(row, affected->pdata[0]);
    if (row->weight != PROBLEM_FINDING) {
        ADD_LINE(diagnosis->notes, "on %s: %s. %s See %s", words_ranks(affected), problem,
                 row->remedy, row->source);
        return;
    }
    // No rank is to blame for the library that all were given.
    struct finding *finding =
        diagnosis_add(diagnosis, CAUSE_KNOWN_BAD, POSSIBLE, 0, "%s.", problem);
    ADD_LINE(finding->evidence, "on %s: %s", words_ranks(affected), row->conditions);
    ADD_LINE(finding->evidence, "see %s", row->source);
    g_free(finding->action);
    finding->action = g_strdup(row->remedy);
}

void config_check_known_problems(struct diagnosis *diagnosis, struct open_failure open)
{
    const struct job *job = diagnosis->job;
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct process, process, job->processes)
        g_hash_table_add(hosts, process->host);
    struct surroundings surroundings;
    snprintf(surroundings.ranks, sizeof surroundings.ranks, "%u",
             MAX((unsigned)job->expected_ranks, job->ranks->len));
    snprintf(surroundings.hosts, sizeof surroundings.hosts, "%u", g_hash_table_size(hosts));
    for (const struct known_problem *row = known_problems; row->conditions; row++) {
        if (row->weight == PROBLEM_NOTE_IF_HUNG && !open.hang)
            continue;
        g_autoptr(GPtrArray) affected = g_ptr_array_new();
        EACH (struct rank, rank, job->ranks)
            if (applies(row, &surroundings, rank->process))
                g_ptr_array_add(affected, rank);
        if (affected->len > 0)
            report(diagnosis, row, affected);
    }
}
