#include "analyzers/diagnose/diagnosis.h"

#include "analyzers/diagnose/words.h"

#define CAUSE_ROW(constant, id, kind, meaning, action) {id, kind, meaning, action},
const struct cause_row cause_rows[CAUSE_COUNT] = {CAUSE_TABLE(CAUSE_ROW)};

const char *verdict_name(enum verdict verdict)
{
    return (const char *[]){"healthy", "slow", "hazard", "failed", "inconclusive"}[verdict];
}

const char *fault_name(enum fault fault)
{
    return (const char *[]){NULL, "application", "nccl", "undetermined"}[fault];
}

const char *confidence_name(enum confidence confidence)
{
    return (const char *[]){"certain", "likely", "possible"}[confidence];
}

static void free_finding(struct finding *finding)
{
    g_ptr_array_unref(finding->culprits);
    g_ptr_array_unref(finding->evidence);
    g_ptr_array_unref(finding->victims);
    g_array_unref(finding->places);
    g_clear_pointer(&finding->impact, impact_free);
    g_free(finding->action);
    g_free(finding->summary);
    g_free(finding);
}

struct finding *diagnosis_add(struct diagnosis *diagnosis, enum cause cause,
                              enum confidence confidence, int64_t time, const char *summary, ...)
{
    va_list arguments;
    va_start(arguments, summary);
    struct finding *finding = g_new(struct finding, 1);
    *finding = (struct finding){.cause = cause,
                                .confidence = confidence,
                                .time = time,
                                .culprits = g_ptr_array_new(),
                                .summary = g_strdup_vprintf(summary, arguments),
                                .evidence = g_ptr_array_new_with_free_func(g_free),
                                .victims = g_ptr_array_new(),
                                .places = g_array_new(false, false, sizeof(struct place)),
                                .action = g_strdup(cause_rows[cause].action)};
    va_end(arguments);
    *finding->summary = g_ascii_toupper(*finding->summary);
    g_ptr_array_add(diagnosis->findings, finding);
    return finding;
}

bool diagnosis_blames(const struct diagnosis *diagnosis, const struct rank *rank)
{
    EACH (struct finding, finding, diagnosis->findings)
        if (g_ptr_array_find(finding->culprits, rank, NULL))
            return true;
    return false;
}

// Puts the findings that explain a failure before it, in the order in which they were made.
static void lead_with_explanations(GPtrArray *findings)
{
    for (unsigned i = 0, leading = 0; i < findings->len; i++)
        if (((struct finding *)findings->pdata[i])->explains_failure)
            g_ptr_array_insert(findings, leading++, g_ptr_array_steal_index(findings, i));
}

struct diagnosis *diagnosis_make(const struct job *job, const struct remedy_options *options)
{
    struct diagnosis *diagnosis = g_new0(struct diagnosis, 1);
    diagnosis->job = job;
    diagnosis->options = *options;
    diagnosis->findings = g_ptr_array_new_with_free_func((GDestroyNotify)free_finding);
    diagnosis->notes = g_ptr_array_new_with_free_func(g_free);
    diagnosis->conditions = g_hash_table_new(NULL, NULL);

    diagnose_failures(diagnosis);
    unsigned failures = diagnosis->findings->len;
    diagnose_stacks(diagnosis);
    diagnose_hazards(diagnosis);
    diagnose_payloads(diagnosis);
    diagnose_configuration(diagnosis);
    unsigned hazards = diagnosis->findings->len - failures;
    diagnose_stragglers(diagnosis);
    lead_with_explanations(diagnosis->findings);
    diagnose_blind_spots(diagnosis);

    words_release();
    EACH (char, note, diagnosis->notes)
        *note = g_ascii_toupper(*note);
    diagnosis->verdict = failures                       ? VERDICT_FAILED
                         : hazards                      ? VERDICT_HAZARD
                         : diagnosis->findings->len > 0 ? VERDICT_SLOW
                         : diagnosis->evidence_is_thin  ? VERDICT_INCONCLUSIVE
                                                        : VERDICT_HEALTHY;
    return diagnosis;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    g_ptr_array_unref(diagnosis->findings);
    g_ptr_array_unref(diagnosis->notes);
    g_hash_table_unref(diagnosis->conditions);
    g_clear_pointer(&diagnosis->pacing, pacing_free);
    g_free(diagnosis);
}
