// Turns a Python frame into its function, file and line.
#pragma once

#include "tracer/stacks/python.h"

enum {
    PYTHON_NAME_BYTES = 128,
    PYTHON_FILE_BYTES = 384,
};

struct python_line {
    int64_t number;                                   // 0 if the instruction has none
    char text[PYTHON_NAME_BYTES + PYTHON_FILE_BYTES]; // function, a tab, file
};

// False if the frame is no longer one.
bool python_describe(const struct python *python, struct peek *peek,
                     const struct python_frame *frame, struct python_line *line);
