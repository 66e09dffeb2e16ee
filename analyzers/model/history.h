// What a channel remembers, so that a mismatch can be traced back to where the ranks parted.
#pragma once

#include "analyzers/model/job.h"

enum {
    HISTORY_LENGTH = 256
};

// The signatures of the last operations on which all agreed, before any mismatch.
struct history {
    int64_t count;
    uint32_t signatures[HISTORY_LENGTH];
};

enum sign {
    SIGN_SITE,   // it was issued from another place in the program
    SIGN_BUFFER, // its buffer had last been used more, or fewer, operations ago
};

// A sign that a rank had drifted from the majority while their signatures still agreed.
struct drift {
    enum sign sign;
    int64_t shift; // by buffer: how many operations it left out, or added if negative
    int64_t last;  // the number of the latest sign of this run
    struct op own, theirs;
};

// Every match comes here as it closes, after the channel has noted a mismatch.
void history_observe(struct channel *channel, const struct match *match);
// The signature of the operation that lies `back` before the end, from 1; 0 if it is forgotten.
uint32_t history_at(const struct history *history, int64_t back);
// True if the channel is young, and has not carried the like.
bool history_is_starting(const struct history *history, const struct op *op);
