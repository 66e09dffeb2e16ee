// PyTorch's words for operations and data types, which its Flight Recorder and profiler share.
#pragma once

#include <glib.h>

#include "tracer/format/record.h"

// The tensors that have the same size on every rank.
enum common_size {
    SIZE_VARIES,
    SIZE_OF_INPUT,
    SIZE_OF_OUTPUT,
};

// What a title such as "nccl:send 0->1" or "_allgather_base" says.
struct torch_title {
    enum operation operation;
    enum common_size size;
    int32_t peer; // in the process group, or NOT_RECORDED
};

struct torch_title torch_title(const char *text);
// NCCL's number for a scalar type or its C++ type, or NOT_RECORDED.
int8_t torch_datatype(const char *name);
// Appends the ranks in a text such as "[0, 1]" to an array of int64_t.
void torch_ranks(const char *text, GArray *members);
// Where a rank is in such an array, or -1.
int torch_place(const GArray *members, int64_t rank);
