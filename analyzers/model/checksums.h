// Compares the checksums that the ranks took of one operation.
#pragma once

#include "analyzers/model/payloads.h"

// One rank's check of one operation. It is counted with g_rc_box.
struct sample {
    struct op op;
    unsigned inputs, outputs; // parts
    unsigned inputs_seen, outputs_seen;
    int64_t last_seen;
    bool finished;
    struct audit *audit;
    uint64_t sums[]; // the inputs', then the outputs'
};

// False if there was nothing to compare. Otherwise fills `damage`, whose `wrong` may stay empty.
bool checksums_compare(GPtrArray *samples, struct damage *damage);
