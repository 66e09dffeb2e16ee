// The ends of the wait-for graph: things that others wait for, and that wait for nothing.
#pragma once

#include "analyzers/diagnose/wait_graph.h"

// What the node is guilty of, or CAUSE_COUNT if the trace does not prove it.
enum cause root_cause(const struct inquiry *inquiry, const struct node *root);
// True for a host that has gone on with other NCCL work throughout the wait for it.
bool root_is_busy(const struct inquiry *inquiry, const struct node *root);
// True for the root of a broadcast that has kept its peers waiting long before, as servers do.
bool root_is_idle(const struct inquiry *inquiry, const struct node *root);
// One finding for roots of one cause.
struct finding *roots_report(struct inquiry *inquiry, enum cause cause, GPtrArray *roots);

// For waits that end in no finding. `doubts` are the ends of the graph that prove nothing.
void note_doubts(struct inquiry *inquiry, GPtrArray *doubts);
void note_if_cut_short(struct inquiry *inquiry, GPtrArray *graph);
