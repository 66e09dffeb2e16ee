// The parts of the diagnosis of settings and versions.
#pragma once

#include "analyzers/diagnose/diagnosis.h"

// What the failure diagnoses have left open.
struct open_failure {
    bool hang;  // ranks stalled, and nothing that the job did accounts for it
    bool error; // the job failed, and its calls matched
};

void config_check_agreement(struct diagnosis *diagnosis, struct open_failure open);
void config_check_known_problems(struct diagnosis *diagnosis, struct open_failure open);

// Ranks sorted under phrases, in order of appearance.
struct tally {
    GPtrArray *groups;
    GHashTable *by_phrase;
};

struct tally_group {
    char *phrase;
    GPtrArray *ranks;
};

struct tally tally_new(void);
void tally_add(struct tally *tally, const char *phrase, struct rank *rank);
void tally_clear(struct tally *tally);
