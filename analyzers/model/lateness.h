// How much later than its peers each rank reaches each synchronising collective, through its own
// work. Time spent in other communication is left out, so a rank that was kept waiting is not late.
#pragma once

#include "analyzers/model/job.h"

enum {
    LEDGER_BINS = 32
};

// Excess is a rank's own time minus its peers' mean, in seconds, as far as it made it late or
// early.
struct ledger_entry {
    double count;
    double excess, excess_squared;
    double elapsed;
    double peers_own;
    double late_count;
    double late_peers_own; // of the collectives to which it came last
    double late_excess;
    double host_excess; // the part of late_excess that its host explains
};

// One per member. Binned by the size of the excess, so that a few outliers can be set aside.
struct ledger {
    bool from_host_times;
    struct ledger_entry bins[LEDGER_BINS];
};

// Fills in the interval. Every operation of a rank comes here, in order.
void lateness_measure(struct op *op);
// `ops` is one synchronising collective, on all of the communicator's traced ranks.
void lateness_observe(struct comm *comm, GArray *ops);
