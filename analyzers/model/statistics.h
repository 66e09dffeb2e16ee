#pragma once

#include <stdlib.h>

#include "analyzers/model/job.h"

static inline int compare_int64(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

// The lower one, of an even count. Sorts the values, of which there must be some.
static inline int64_t median(int64_t *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_int64);
    return values[(count - 1) / 2];
}

static inline int compare_reals(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static inline double median_of_reals(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_reals);
    return values[(count - 1) / 2];
}
