// Do an operation's buffers fit their allocations, and keep clear of each other?
#pragma once

#include "analyzers/model/buffers/hazard.h"

// `space_is_whole` says that every mapping of that moment is known.
void bounds_check_op(struct buffer_state *state, const struct op *op, bool space_is_whole);
// The sends and receives of one group, which run at the same time. Sorts the array of struct op.
void bounds_check_group(struct buffer_state *state, GArray *messages);
