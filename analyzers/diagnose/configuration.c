// Do the ranks agree on their settings, and are these safe?
#include "analyzers/diagnose/diagnosis.h"

void diagnose_configuration(struct diagnosis *diagnosis)
{
    (void)diagnosis;
}
