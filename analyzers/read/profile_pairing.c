#include "analyzers/read/profile_pairing.h"

#include <math.h>

#include "analyzers/model/job.h"

#define JITTER 20e3         // between two GPUs' clocks, in nanoseconds
#define DRIFT 1e-4          // of one host's clock against another's
#define BEARING_ERROR 1e6   // at least, since clocks drift
#define COMMON_END_SHARE .1 // of a kernel's length

enum {
    MAX_PAIRS_TRIED = 1 << 22, // the nearest shifts come first
    FEWEST_TO_OVERRULE = 4,
};

struct times {
    double start, end;
    int64_t step;
};

static const struct profile_kernel *kernel_of(const struct run_of_calls *run, int index)
{
    return PROFILE_KERNEL(run->profile, RUN_CALL(run, index)->kernel);
}

// Counted from the set's beginning, which keeps them exact as doubles.
static struct times times_of(const struct run_of_calls *run, int index)
{
    const struct profile_kernel *kernel = kernel_of(run, index);
    double origin = (double)(run->profile->base - run->profile->set->began + kernel->start) +
                    (double)run->bearing->clock;
    return (struct times){origin, origin + (double)(kernel->end - kernel->start),
                          kernel->step < 0 ? INT64_MIN : kernel->step + run->bearing->step};
}

static bool is_numbered(const struct run_of_calls *run)
{
    // Sends and receives are counted by each rank for all its peers together.
    return RUN_CALL(run, 0)->sequence >= 0 && !profile_call_is_message(RUN_CALL(run, 0));
}

static bool are_alike(const struct profile_call *a, const struct profile_call *b, bool numbered)
{
    // The ranks of an uneven all-gather or reduce-scatter give different sizes.
    bool uneven = a->operation == OPERATION_ALL_GATHER || a->operation == OPERATION_REDUCE_SCATTER;
    return (profile_call_is_message(a) || a->operation == b->operation) &&
           (numbered ? a->sequence == b->sequence
                     : uneven || a->count == b->count || MIN(a->count, b->count) < 0);
}

// The offsets of the second rank's clock with which no kernel ends before a partner has started.
struct possible {
    double least, most;
};

static void narrow(struct possible *offsets, enum operation operation, struct times a,
                   struct times b, double slack)
{
    if (operation_synchronises(operation))
        offsets->least = fmax(offsets->least, b.start - a.end - slack);
    if (operation_synchronises(operation) || operation == OPERATION_SEND)
        offsets->most = fmin(offsets->most, b.end - a.start + slack);
}

// False if the shift is impossible, or makes no pair. `tried` counts the work.
static bool try_shift(const struct run_of_calls *a, const struct run_of_calls *b, int shift,
                      struct pairing *pairing, size_t *tried)
{
    bool numbered = is_numbered(a) && is_numbered(b);
    bool related = a->bearing->family == b->bearing->family;
    double error = related ? BEARING_ERROR + a->bearing->error + b->bearing->error : INFINITY;
    struct possible offsets = {-error, error};
    int first = MAX(0, -shift), beyond = MIN((int)a->calls->len, (int)b->calls->len - shift);
    *pairing = (struct pairing){.shift = shift, .pairs = beyond - first};
    double lead = 0, squares = 0, length = 0, slack = JITTER;
    bool steps_differ = false;
    for (int i = first; i < beyond; i++, ++*tried) {
        struct times own = times_of(a, i), other = times_of(b, i + shift);
        slack = JITTER + DRIFT * fabs(own.end - times_of(a, first).end);
        narrow(&offsets, RUN_CALL(a, i)->operation, own, other, slack);
        if (!are_alike(RUN_CALL(a, i), RUN_CALL(b, i + shift), numbered) ||
            (!numbered && offsets.least > offsets.most))
            return false;
        pairing->overlaps += fmax(own.start, other.start) <= fmin(own.end, other.end) + JITTER;
        if (own.step != INT64_MIN && other.step != INT64_MIN) {
            pairing->step_gap = other.step - own.step;
            steps_differ |= pairing->step_gap != 0;
            pairing->same_steps = steps_differ ? 0 : pairing->same_steps + 1;
        }
        double surprise = other.end - own.end - lead;
        lead += surprise / (i - first + 1);
        squares += surprise * (other.end - own.end - lead);
        length += fmin(own.end - own.start, other.end - other.start);
    }
    if (pairing->pairs <= 0 || fabs(lead) > (double)FOREVER / MAX_RANKS)
        return false;
    pairing->lead = (int64_t)lead;
    // Ranks can leave a collective milliseconds apart.
    pairing->error = fmax(fabs(lead - offsets.least), fabs(offsets.most - lead));
    pairing->spread = sqrt(squares / pairing->pairs);
    // Nothing but their common ends shows that unnamed kernels are one collective.
    return !RUN_CALL(a, 0)->group->inferred ||
           pairing->spread <= slack + COMMON_END_SHARE * length / pairing->pairs;
}

bool pairing_find(const struct run_of_calls *a, const struct run_of_calls *b, struct pairing *found)
{
    size_t tried = 0;
    int own = a->calls->len, other = b->calls->len;
    if (is_numbered(a) && is_numbered(b)) {
        int64_t shift = RUN_CALL(a, 0)->sequence - RUN_CALL(b, 0)->sequence;
        return try_shift(a, b, (int)CLAMP(shift, -own, other), found, &tried);
    }
    // A steady job allows a shift by whole steps too, so the steps' marks or the clocks must agree.
    bool related = a->bearing->family == b->bearing->family;
    bool unmarked = a->profile->steps->len == 0 || b->profile->steps->len == 0;
    struct pairing by_steps = {0}, by_clocks = {0}, pairing;
    for (int distance = 0; distance < MAX(own, other) && tried < MAX_PAIRS_TRIED; distance++) {
        for (int sign = distance ? -1 : 1; sign <= 1; sign += 2) {
            if (!try_shift(a, b, sign * distance, &pairing, &tried))
                continue;
            bool same_window = unmarked && !related && own == other && distance == 0;
            if (pairing.same_steps > by_steps.same_steps || same_window)
                by_steps = pairing;
            if (2 * pairing.overlaps > pairing.pairs && pairing.overlaps > by_clocks.overlaps)
                by_clocks = pairing;
        }
    }
    // Profilers that start at different steps number them differently, and clocks can be wrong.
    bool clocks_fit_better =
        !related && by_clocks.pairs >= FEWEST_TO_OVERRULE && 2 * by_clocks.spread < by_steps.spread;
    *found = by_clocks.pairs && (!by_steps.pairs || clocks_fit_better) ? by_clocks : by_steps;
    return found->pairs > 0;
}
