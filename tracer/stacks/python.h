// Reads CPython's stacks without the GIL. Other versions and free-threaded builds count as absent.
#pragma once

#include <sys/types.h>

#include "tracer/stacks/peek.h"
#include "tracer/stacks/python_layout.h"

enum {
    PYTHON_MAX_FRAMES = 96, // the innermost
};

struct python {
    struct python_layout layout;
    uintptr_t code_type;
    uintptr_t (*own_state)(void);
    int (*is_finalizing)(void);
    uintptr_t (*main_interpreter)(void);
    uintptr_t (*first_state)(uintptr_t interpreter);
    uintptr_t (*running_state)(void); // up to 3.11, the state that has the GIL
};

struct python_frame {
    uintptr_t code;
    uintptr_t instruction;
};

struct python_thread {
    uintptr_t state;
    pid_t tid;
    bool holds_gil;
};

// Asks the loader. NULL if there is no supported CPython.
const struct python *python_find(void);
// What python_find has found so far. Takes no lock.
const struct python *python_found(void);

// Differs between any two stacks of the calling thread. 0 if it is running no Python.
uint64_t python_hash_own_stack(const struct python *python);
// Innermost first.
unsigned python_read_stack(const struct python *python, struct peek *peek, uintptr_t state,
                           struct python_frame frames[PYTHON_MAX_FRAMES]);
unsigned python_list_threads(const struct python *python, struct peek *peek,
                             struct python_thread *threads, unsigned capacity);
