// Moves what dead processes left in this host's spool into their trace directories.
#pragma once

#include <glib.h>

// `directory` is made if it is missing; spools of other directories are salvaged only where those
// still exist. Returns how many processes were salvaged.
unsigned salvage_spools(const char *directory, GPtrArray *problems);
