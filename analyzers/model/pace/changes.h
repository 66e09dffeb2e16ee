// Finds where a series of step times moves to a new level.
#pragma once

#include <glib.h>

struct level {
    unsigned first, end; // in the series
    double seconds;      // the median
};

// Of struct level, in order. Neighbours differ by at least `least_change`, such as 0.1.
GArray *changes_find_levels(const double *seconds, unsigned count, double least_change);
