#pragma once

#include <math.h>
#include <stdlib.h>

#include "analyzers/model/job.h"

#define AT(array, type, index) (&g_array_index(array, type, index))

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

// Sorts the values, of which there must be some.
static inline double quantile_of_reals(double *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, compare_reals);
    return values[(size_t)((double)(count - 1) * share)];
}

static inline double median_of_reals(double *values, size_t count)
{
    return quantile_of_reals(values, count, 0.5);
}

static inline GArray *reals_new(void)
{
    return g_array_new(false, false, sizeof(double));
}

// What is not a number is left out.
static inline void reals_add(GArray *reals, double value)
{
    if (isfinite(value))
        g_array_append_val(reals, value);
}

// NAN if there are none.
static inline double reals_quantile(GArray *reals, double share)
{
    return reals->len ? quantile_of_reals((double *)reals->data, reals->len, share) : NAN;
}

static inline double reals_median(GArray *reals)
{
    return reals_quantile(reals, 0.5);
}

// The mean without that share of the values at each end. NAN if there are none.
static inline double reals_trimmed_mean(GArray *reals, double share)
{
    g_array_sort(reals, compare_reals);
    unsigned left_out = reals->len * share;
    double sum = 0;
    for (unsigned i = left_out; i < reals->len - left_out; i++)
        sum += g_array_index(reals, double, i);
    return reals->len ? sum / (reals->len - 2 * left_out) : NAN;
}
