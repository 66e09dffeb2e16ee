// Call sites in Python. Each call hashes its thread's frames, and only a new hash is looked into.
#pragma once

#include <stdbool.h>

#include "tracer/format/record.h"

// False, with the call unchanged, if it has no Python stack or there is no room for another.
bool python_sites_assign(struct record_call *call);
void python_sites_forget_after_fork(void);
