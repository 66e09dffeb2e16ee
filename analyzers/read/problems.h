// What was wrong with the input, in words for the user. Reading goes on after each.
#pragma once

#include <glib.h>

// Adds a message to an array of strings, unless it is there already or there are too many.
G_GNUC_PRINTF(2, 3) void problems_add(GPtrArray *problems, const char *format, ...);
