#pragma once

// What dlsym should return for an NCCL name that really is at `real`: a wrapper bound to that
// copy of NCCL, or `real` itself for a function that is left alone.
void *wrappers_substitute(const char *name, void *real);
