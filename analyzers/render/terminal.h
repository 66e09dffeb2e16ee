#pragma once

#include <glib.h>
#include <stdio.h>

// Prints one line. Control characters, which a trace could use to drive the terminal, become '?'.
G_GNUC_PRINTF(2, 3) void terminal_line(FILE *out, const char *format, ...);
