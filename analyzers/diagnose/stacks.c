// What were the failed ranks' threads doing?
#include "analyzers/diagnose/diagnosis.h"

void diagnose_stacks(struct diagnosis *diagnosis)
{
    (void)diagnosis;
}
