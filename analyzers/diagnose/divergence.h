// Where did a rank part from the others, and how? Aligns what each issued from there on.
#pragma once

#include "analyzers/diagnose/failures.h"
#include "analyzers/model/twins.h"

// How many operations `odd` has skipped against `usual`; negative for extra ones, 0 for neither.
int divergence_shift(const struct sequence *odd, const struct sequence *usual);
// The same for two operations of a channel's first mismatch, with the help of its history.
int divergence_shift_at(const struct channel *channel, const struct op *odd,
                        const struct op *usual);
// "skipped 2 operations", "issued 1 extra operation"
const char *words_shift(int shift);
// Adds what shows where the mismatch began, or the interval in which that may lie.
void divergence_locate(struct finding *finding, const struct channel *channel, const struct op *odd,
                       int shift);
// Adds any sign that the rank had drifted on the channel. True if there was one.
bool divergence_describe_drift(struct finding *finding, const struct channel *channel,
                               const struct rank *rank);

// Where the rank parted from its twins, if that was on the communicator; else NULL.
const struct stray *divergence_stray(const struct job *job, const struct member *member);
// Of members that disagree, the only one whose twins elsewhere did otherwise; or NULL.
const struct member *divergence_odd_one(const struct job *job, GPtrArray *members);
void divergence_describe_stray(struct finding *finding, const struct stray *stray);
