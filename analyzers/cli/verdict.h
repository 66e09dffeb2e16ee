// The exit status that `report` and `watch` give for a diagnosis.
#pragma once

#include "analyzers/cli/cli.h"
#include "analyzers/diagnose/diagnosis.h"

static inline int verdict_exit_code(const struct diagnosis *diagnosis)
{
    if (diagnosis->findings->len > 0)
        return EXIT_FINDINGS;
    return diagnosis->verdict == VERDICT_INCONCLUSIVE ? EXIT_TOO_THIN : EXIT_NO_FINDING;
}
