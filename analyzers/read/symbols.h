// Functions, files and lines, from libdw. A module is opened when one of its addresses is first
// asked for, and answers are kept for the life of the program.
#pragma once

#include <glib.h>
#include <stdint.h>

struct symbol {
    const char *function; // demangled, without parameters or template arguments
    const char *file;     // or NULL
    int line;
};

// The struct symbol at an offset from a module's base: those inlined there first. Often none.
const GArray *symbols_at(const char *build_id, const char *path, uint64_t offset);
