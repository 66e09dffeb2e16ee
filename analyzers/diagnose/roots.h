// The ends of the wait-for graph: things that others wait for, and that wait for nothing.
#pragma once

#include "analyzers/diagnose/wait_graph.h"

// What the node is guilty of, or CAUSE_COUNT if the trace does not prove it.
enum cause root_cause(const struct inquiry *inquiry, const struct node *root);
// True for a host that has gone on with other NCCL work throughout the wait for it.
bool root_is_busy(const struct inquiry *inquiry, const struct node *root);
// One finding for roots of one cause.
struct finding *roots_report(struct inquiry *inquiry, enum cause cause, GPtrArray *roots);
