// The questions that make up the diagnosis of a failure.
#pragma once

#include "analyzers/diagnose/diagnosis.h"

void diagnose_mismatches(struct diagnosis *diagnosis);
void diagnose_deaths(struct diagnosis *diagnosis);
void diagnose_hangs(struct diagnosis *diagnosis);
void diagnose_errors(struct diagnosis *diagnosis);
