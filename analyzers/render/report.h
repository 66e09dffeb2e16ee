// The formats of `laggard report`. Each only presents.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analyzers/diagnose/diagnosis.h"

struct report {
    const struct diagnosis *diagnosis;
    GPtrArray *jobs; // all that the input holds, newest first
};

void render_text(const struct report *report, FILE *out);
void render_finding_text(const struct finding *finding, FILE *out);
json_t *render_finding_json(const struct finding *finding);
void render_json(const struct report *report, FILE *out);

// Shared by the formats.
const char *report_numbering(const struct job *job);
char *report_start_time(const struct job *job);
int64_t report_dropped(const struct process *process);
