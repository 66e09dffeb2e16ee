// What is worth knowing about an error, and is gone by the time of the report.
#pragma once

#include <cuda.h>

#include "interpose/copies.h"

// `comm` is the communicator's id, or 0. `creating` says that one was being made.
void errors_note(const struct nccl_copy *copy, int64_t comm, ncclResult_t result, bool creating);
// The result of a driver call that waited for the GPU.
void errors_note_driver(CUresult result);
