// Series that should be alike, such as the efforts of peers, set against each other step by step.
#pragma once

#include "analyzers/diagnose/slowdowns/inquiry.h"

enum {
    MARGIN_COUNT = 6
};

enum lateness {
    LATE_BY_CHANCE,
    LATE_OCCASIONALLY,
    LATE_OFTEN,
};

struct comparison {
    const struct inquiry *inquiry;
    unsigned count; // of series
    float *values;  // seconds; NAN where unknown
    float *excess;  // over the median of the others
    double least_ratio;
    double chances[MARGIN_COUNT]; // that a sound series is late in a step
    unsigned *hits;               // by margin and series
};

// To be late, a series must exceed the others by a share of the step and by `least_ratio`. The
// caller fills in the values, has the excesses settled, and then has the late steps counted.
struct comparison *comparison_new(const struct inquiry *inquiry, unsigned count,
                                  double least_ratio);
void comparison_settle(struct comparison *comparison);
void comparison_count(struct comparison *comparison);
void comparison_free(struct comparison *comparison);
// Whether that series is late far more often than the others, and if so when.
enum lateness comparison_finds(const struct comparison *comparison, unsigned series,
                               struct episode *episode);
// The mean over the episode's active steps, without the extremes.
double episode_mean(const struct episode *episode, const float *by_step);

static inline float *comparison_row(const struct comparison *comparison, float *table,
                                    unsigned series)
{
    return table + (size_t)series * comparison->inquiry->steps->len;
}
