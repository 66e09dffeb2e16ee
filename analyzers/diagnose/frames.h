// Stacks as lists of phrases, innermost first, and the choice of the few that are worth showing.
#pragma once

#include "analyzers/model/code.h"
#include "analyzers/model/layers.h"

struct frame {
    char *text; // "step (train.c:41)", "step (libtrain.so)" or "libtrain.so+0x11a9"
    enum layer layer;
    unsigned depth; // functions inlined in one another share theirs
};

// Each returns an array of struct frame, which the caller frees.
GPtrArray *frames_of_native(const struct code *code, const char *addresses);
GPtrArray *frames_of_python(GPtrArray *lines);

// LAYER_COUNT if there is no frame.
enum layer frames_best_layer(GPtrArray *frames);
// Appends the innermost frames of each layer, up to its quota, as "a < b < ... < c". Returns the
// depth of the last.
unsigned frames_append(GString *phrase, GPtrArray *frames, const unsigned quotas[LAYER_COUNT],
                       bool with_innermost);
