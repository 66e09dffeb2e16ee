// Reads a pickle of protocol 2 to 5 as data. It knows no opcode that imports, calls or builds.
#pragma once

#include "analyzers/read/tree.h"

// Sets the tree's root, or its refusal. `bytes` must outlive the tree.
void pickle_read(struct tree *tree, const uint8_t *bytes, size_t size);
