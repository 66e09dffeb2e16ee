// Whose code a frame is in, and so how much it tells the person who reads it.
#pragma once

#include <stdbool.h>

enum layer {
    LAYER_JOB,
    LAYER_LIBRARY,  // an installed package, or a named function of the framework, CUDA or NCCL
    LAYER_PLUMBING, // what carries any call, or has no name
    LAYER_RUNTIME,  // the interpreter, dispatchers and Laggard
    LAYER_LIBC,
    LAYER_COUNT,
};

// `function` is NULL where it is unknown.
enum layer layer_of_native(const char *module_path, const char *function);
enum layer layer_of_python(const char *file);
// True for Python that a compiler wrote as the job ran.
bool layer_is_generated(const char *file);
