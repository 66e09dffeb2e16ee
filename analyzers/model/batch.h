// A lone call or a group, with the kernels that it became.
#pragma once

#include "analyzers/model/job.h"

struct kernel {
    struct record_launch launch;
    int64_t run; // of a captured launch; 0 otherwise
    enum op_state state;
    int64_t since, began;
    enum gpu_clock clock; // the best that has reported
    int64_t start, end;
};

struct batch {
    int64_t id;
    GArray *ops;
    GArray *kernels;
    int64_t returned;
    bool open;         // the job may add to it, or is still in its last call
    bool asynchronous; // NCCL may still launch for it
};

struct batch *batch_new(int64_t id);
void batch_free(struct batch *batch);
struct op op_of_call(const struct record_call *call, struct member *member,
                     enum operation operation);
void batch_add_call(struct batch *batch, const struct record_call *call, struct member *member,
                    enum operation operation);
void batch_add_launch(struct batch *batch, const struct record_launch *launch);
// Gives each operation the state and times of the kernels that carried it.
void batch_resolve(struct batch *batch, int64_t order);

#define BATCH_OP(batch, index) (&g_array_index((batch)->ops, struct op, index))
#define BATCH_KERNEL(batch, index) (&g_array_index((batch)->kernels, struct kernel, index))
