// A file of plain data: a pickle or JSON, gzipped or not.
#pragma once

#include "analyzers/read/tree.h"

enum document_kind {
    DOCUMENT_OTHER,
    DOCUMENT_PICKLE,
    DOCUMENT_JSON,
};

// Judged from the first bytes. Anything but a regular file is DOCUMENT_OTHER.
enum document_kind document_kind(const char *path);
// The tree has a root or a refusal.
struct tree *document_read(const char *path);
