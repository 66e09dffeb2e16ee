// Follows ranks that issue the same sequence of calls, on whichever communicators, to find where
// one leaves the rest. That shows who is out of step where a communicator has no majority.
#pragma once

#include "analyzers/model/job.h"

// The point at which a rank went on alone.
struct stray {
    struct op own, theirs;
    int twins;                          // how many ranks issued `theirs`
    struct sequence own_way, their_way; // from there on
};

struct twins *twins_new(void);
void twins_free(struct twins *twins);
// Every operation of a rank comes here, in order.
void twins_observe(struct twins *twins, const struct op *op);
// Gives the ranks their strays. True if ranks that run the same code were seen to differ in sizes.
bool twins_conclude(struct twins *twins);
