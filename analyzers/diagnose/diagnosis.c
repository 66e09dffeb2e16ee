#include "analyzers/diagnose/diagnosis.h"

#include "analyzers/diagnose/words.h"

#define CAUSE_ROW(constant, id, kind, meaning, action) {id, kind, meaning, action},
const struct cause_row cause_rows[CAUSE_COUNT] = {CAUSE_TABLE(CAUSE_ROW)};

const char *verdict_name(enum verdict verdict)
{
    return (const char *[]){"healthy", "slow", "failed", "inconclusive"}[verdict];
}

const char *confidence_name(enum confidence confidence)
{
    return (const char *[]){"certain", "likely", "possible"}[confidence];
}

static void free_finding(struct finding *finding)
{
    g_ptr_array_unref(finding->culprits);
    g_ptr_array_unref(finding->evidence);
    g_free(finding->summary);
    g_free(finding);
}

struct finding *diagnosis_add(struct diagnosis *diagnosis, enum cause cause,
                              enum confidence confidence, int64_t time, const char *summary, ...)
{
    va_list arguments;
    va_start(arguments, summary);
    struct finding *finding = g_new(struct finding, 1);
    *finding = (struct finding){cause,
                                confidence,
                                time,
                                g_ptr_array_new(),
                                g_strdup_vprintf(summary, arguments),
                                g_ptr_array_new_with_free_func(g_free)};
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

static int earliest_first(const void *left, const void *right)
{
    const struct finding *const *a = left, *const *b = right;
    return COMPARE((*a)->time, (*b)->time);
}

struct diagnosis *diagnosis_make(const struct job *job)
{
    struct diagnosis *diagnosis = g_new0(struct diagnosis, 1);
    diagnosis->job = job;
    diagnosis->findings = g_ptr_array_new_with_free_func((GDestroyNotify)free_finding);
    diagnosis->notes = g_ptr_array_new_with_free_func(g_free);

    // Each of these leaves alone what those before it have explained.
    diagnose_mismatches(diagnosis);
    diagnose_deaths(diagnosis);
    diagnose_hangs(diagnosis);
    diagnose_errors(diagnosis);
    g_ptr_array_sort(diagnosis->findings, earliest_first);
    bool failed = diagnosis->findings->len > 0;
    diagnose_stragglers(diagnosis);
    diagnose_blind_spots(diagnosis);

    words_release();
    EACH (char, note, diagnosis->notes)
        *note = g_ascii_toupper(*note);
    diagnosis->verdict = failed                         ? VERDICT_FAILED
                         : diagnosis->findings->len > 0 ? VERDICT_SLOW
                         : diagnosis->evidence_is_thin  ? VERDICT_INCONCLUSIVE
                                                        : VERDICT_HEALTHY;
    return diagnosis;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    g_ptr_array_unref(diagnosis->findings);
    g_ptr_array_unref(diagnosis->notes);
    g_free(diagnosis);
}
