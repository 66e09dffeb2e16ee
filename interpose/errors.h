// What is worth knowing when NCCL reports an error, and is gone by the time of the report.
#pragma once

#include "interpose/copies.h"

// `comm` is the communicator's id, or 0. `creating` says that one was being made.
void errors_note(const struct nccl_copy *copy, int64_t comm, ncclResult_t result, bool creating);
