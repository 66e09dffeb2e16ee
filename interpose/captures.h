// Ties operations captured into CUDA graphs to every replay. A capture is a run of captured NCCL
// work; graphs and executables hold captures, and pass them on when cloned, nested or updated.
#pragma once

#include "interpose/comms.h"
#include "tracer/gpu/driver.h"

// Counts operations within the capture, and gives its id. NULL if memory is short.
op_counter *captures_counter(const struct stream_capture *capturing, struct comm *comm,
                             int64_t channel, int64_t *capture_id);
uint32_t captures_current(const struct stream_capture *capturing);

// The id of the capture that is about to end on this stream, or 0.
cuuint64_t captures_before_end(CUstream stream);
void captures_ended(cuuint64_t id, CUgraph graph);
void captures_cloned(CUgraph clone, CUgraph original);
void captures_nested(CUgraph parent, CUgraphNode node, CUgraph child);
// With no executable, the change is to the graph that has the node.
void captures_child_replaced(void *executable, CUgraphNode node, CUgraph child);
// After instantiating or updating.
void captures_instantiated(CUgraphExec executable, CUgraph graph, bool is_update);
void captures_destroyed(void *graph_or_executable);

// Journals a replay before it is launched. Returns its id, or 0 if there is nothing to record.
int64_t captures_replay_begin(CUgraphExec executable, CUstream stream);
void captures_replay_end(CUgraphExec executable, CUstream stream, int64_t id, CUresult result);
void captures_forget_after_fork(void);
