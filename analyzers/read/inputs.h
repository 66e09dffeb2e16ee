// From the paths that a user names to one source per traced process.
#pragma once

#include "analyzers/read/source.h"

// An array of struct source, which frees them. Folders are searched to a depth of four, so that
// traces gathered from several hosts need no flattening.
GPtrArray *inputs_find(char *const *paths, GPtrArray *problems);
// The same, for Laggard's own traces alone.
GPtrArray *inputs_find_traces(const char *path, GPtrArray *problems);

// For searching again and again, in a trace that grows. Each search opens only new files, finds
// the spools anew, and returns all sources so far, with new ones at the end.
struct inputs *inputs_new(GPtrArray *problems);
GPtrArray *inputs_search(struct inputs *inputs, char *const *paths, GPtrArray *problems);
void inputs_free(struct inputs *inputs);
