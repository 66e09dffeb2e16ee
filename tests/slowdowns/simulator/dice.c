// Seeded random numbers, and noise resampled from measurements.
#include <stdio.h>

#include "tests/slowdowns/simulator/simulator.h"

static double *samples; // with mean 0 and standard deviation 1
static int sample_count;

// SplitMix64.
static uint64_t roll(struct dice *dice)
{
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

struct dice dice_for(uint64_t seed, uint64_t first, uint64_t second)
{
    struct dice dice = {seed};
    dice.state = roll(&dice) ^ first;
    dice.state = roll(&dice) ^ second;
    return (struct dice){roll(&dice)};
}

double dice_between(struct dice *dice, double low, double high)
{
    return low + (high - low) * (double)(int64_t)(roll(dice) >> 11) * 0x1p-53;
}

double dice_scale(struct dice *dice, double low, double high)
{
    return exp(dice_between(dice, log(low), log(high)));
}

double dice_normal(struct dice *dice)
{
    double radius = sqrt(-2 * log(1 - dice_between(dice, 0, 1)));
    return radius * cos(dice_between(dice, 0, 2 * G_PI));
}

int dice_int(struct dice *dice, int low, int high)
{
    return low + (int)((roll(dice) >> 32) * (high - low + 1) >> 32);
}

bool dice_chance(struct dice *dice, double chance)
{
    return dice_between(dice, 0, 1) < chance;
}

double dice_noise(struct dice *dice, double deviation)
{
    double factor = 1 + deviation * samples[dice_int(dice, 0, sample_count - 1)];
    return MAX(factor, 0.1);
}

void noise_load(const char *path)
{
    size_t size;
    if (!g_file_get_contents(path, (char **)&samples, &size, NULL) || size < sizeof *samples)
        g_error("cannot read %s", path);
    sample_count = (int)(size / sizeof *samples);
}
