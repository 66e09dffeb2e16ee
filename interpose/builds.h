// Which library a copy of NCCL really is.
#pragma once

#include "interpose/copies.h"

struct build {
    bool is_rccl; // AMD's library, which has NCCL's functions and variables
    char id[65];  // the linker's build id in hex, or empty
};

// Asks the loader, so hold no lock. `copy` may be NULL.
struct build builds_identify(const struct nccl_copy *copy);
void builds_record(const struct nccl_copy *copy, const struct build *build);
