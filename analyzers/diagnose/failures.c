#include "analyzers/diagnose/failures.h"

static int earliest_first(const void *left, const void *right)
{
    const struct finding *const *a = left, *const *b = right;
    return COMPARE((*a)->time, (*b)->time);
}

void diagnose_failures(struct diagnosis *diagnosis)
{
    // Each of these leaves alone what those before it have explained.
    diagnose_mismatches(diagnosis);
    diagnose_deaths(diagnosis);
    diagnose_hangs(diagnosis);
    diagnose_errors(diagnosis);
    g_ptr_array_sort(diagnosis->findings, earliest_first);
}
