// The spools on this host: the rings of running processes, and those that dead ones left.
#pragma once

#include <glib.h>

#include "tracer/format/spool_file.h"

struct spool {
    char *path;
    struct spool_header *header; // mapped, read-only
    size_t size;
    bool abandoned;
    char *directory;
};

// An array of struct spool, which frees them.
GPtrArray *spools_find(GPtrArray *problems);
void spool_free(struct spool *spool);
// Fills in one reader for each of SPOOL_RINGS. False if the header is inconsistent.
bool spool_open_rings(const struct spool *spool, struct ring_reader *readers);
