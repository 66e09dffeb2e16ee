#include "analyzers/diagnose/divergence.h"

#include <inttypes.h>

#include "analyzers/diagnose/words.h"
#include "analyzers/model/history.h"
#include "analyzers/model/matching.h"

enum {
    // After this many operations in agreement, a further difference is a further fault.
    CONVINCING = 24
};

// How many operations agree once some are dropped from each; -1 if they soon differ.
static int overlap(const struct sequence *a, int from_a, const struct sequence *b, int from_b)
{
    int count = MIN(a->length - from_a, b->length - from_b);
    for (int i = 0; i < count; i++)
        if (a->signatures[from_a + i] != b->signatures[from_b + i])
            return i < CONVINCING ? -1 : i;
    // A few at the very end of a long sequence can agree by chance.
    bool is_all = (from_a == 0 && count == a->length) || (from_b == 0 && count == b->length);
    return is_all || count >= MIN(MAX(from_a, from_b), CONVINCING) ? MAX(count, 0) : -1;
}

// In a loop, skipping some is the same as adding the rest, so the smallest shift is taken.
int divergence_shift(const struct sequence *odd, const struct sequence *usual)
{
    if (overlap(odd, 1, usual, 1) > 0)
        return 0;
    for (int shift = 1; shift < SEQUENCE_LENGTH; shift++) {
        int skipped = overlap(odd, 0, usual, shift), extra = overlap(odd, shift, usual, 0);
        if (skipped > 0 || extra > 0)
            return skipped >= extra ? shift : -shift;
    }
    return 0;
}

// How far back the history repeats itself at this distance.
static int repeats_for(const struct history *history, int distance)
{
    int count = 0;
    while (history_at(history, count + 1 + distance) &&
           history_at(history, count + 1) == history_at(history, count + 1 + distance))
        count++;
    return count;
}

// The distance back to the place that best foretells `way`, or 0 if none does.
static int find_precedent(const struct history *history, const struct sequence *way)
{
    int best = 0, longest = -1;
    for (int distance = 1; history_at(history, distance); distance++) {
        bool fits = true;
        for (int i = 0; fits && i < way->length; i++)
            fits = way->signatures[i] == history_at(history, distance - i % distance);
        if (fits && repeats_for(history, distance) > longest)
            longest = repeats_for(history, best = distance);
    }
    return best;
}

static struct sequence aftermath_of(const struct channel *channel, const struct op *op)
{
    return *channel_party((struct channel *)channel, op)->aftermath;
}

// Hosts soon block after a mismatch, so the past stands in for what they would have issued.
int divergence_shift_at(const struct channel *channel, const struct op *odd, const struct op *usual)
{
    const struct history *history = channel->history;
    struct sequence odd_way = aftermath_of(channel, odd), usual_way = aftermath_of(channel, usual);
    if (overlap(&odd_way, 1, &usual_way, 1) > 0)
        return 0;
    int shift = divergence_shift(&odd_way, &usual_way);
    int precedent = find_precedent(history, &usual_way);
    for (; precedent && usual_way.length < SEQUENCE_LENGTH; usual_way.length++)
        usual_way.signatures[usual_way.length] =
            history_at(history, precedent - usual_way.length % precedent);
    if (shift || (shift = divergence_shift(&odd_way, &usual_way)))
        return shift;
    // It went round its loop again, where the others came out of it.
    int loop = find_precedent(history, &odd_way);
    return loop && !precedent && repeats_for(history, loop) >= loop ? -odd_way.length : 0;
}

const char *words_shift(int shift)
{
    return words_format(shift > 0 ? "skipped %d operation%s" : "issued %d extra operation%s",
                        ABS(shift), ABS(shift) == 1 ? "" : "s");
}

// The shortest loop that the history ends in, or 0.
static int find_loop(const struct history *history)
{
    int best = 0, longest = 0;
    for (int distance = 1; history_at(history, 2 * distance); distance++) {
        int length = repeats_for(history, distance);
        if (length >= distance && length > longest) {
            best = distance;
            longest = length;
        }
    }
    return best;
}

bool divergence_describe_drift(struct finding *finding, const struct channel *channel,
                               const struct rank *rank)
{
    const struct drift *drift = NULL;
    for (int i = 0; i < channel->traced; i++)
        drift = channel->parties[i].member->rank == rank ? channel->parties[i].drift : drift;
    // A rank that differs from the first step on simply works differently.
    if (!drift || drift->own.number <= MAX(find_loop(channel->history), 1))
        return false;
    if (drift->sign == SIGN_BUFFER)
        ADD_LINE(finding->evidence, "its buffers show that rank %d had %s by %s", rank->number,
                 words_shift((int)CLAMP(drift->shift, -INT_MAX, INT_MAX)), words_op(&drift->own));
    else
        ADD_LINE(finding->evidence, "its call sites show that rank %d was out of step by %s",
                 rank->number, words_op(&drift->own));
    ADD_LINE(finding->evidence, "  it issued that from %s", words_site(&drift->own));
    ADD_LINE(finding->evidence, "  the rest issued it from %s", words_site(&drift->theirs));
    return true;
}

// A shift goes unseen for as long as the sequence repeats at that distance.
void divergence_locate(struct finding *finding, const struct channel *channel, const struct op *odd,
                       int shift)
{
    const struct history *history = channel->history;
    const struct stray *stray = divergence_stray(NULL, odd->member);
    bool is_found = divergence_describe_drift(finding, channel, odd->member->rank);
    if (!is_found && stray && stray->twins > 1 && stray->own.entered < odd->entered) {
        divergence_describe_stray(finding, stray);
        return;
    }
    int distance = shift ? ABS(shift) : find_loop(history);
    if (is_found || !distance || !history_at(history, distance))
        return;
    int repeated = repeats_for(history, distance);
    if (repeated == 0 && (distance > 1 || shift > 0))
        return;
    bool is_forgotten = !history_at(history, repeated + distance + 1);
    int64_t first = is_forgotten ? 1 : MAX(odd->number - repeated - distance, 1);
    ADD_LINE(finding->evidence,
             "this is the first recorded difference; the calls repeat every %d, so %s may lie "
             "anywhere between operations %" PRId64 " and %" PRId64,
             distance,
             shift > 0 ? "the skip"
             : shift   ? "the extra work"
                       : "a skip of whole steps",
             first, odd->number);
}

static bool concerns(const struct stray *stray, const struct member *member)
{
    return stray &&
           (stray->own.member == member || stray->theirs.member->record.id == member->record.id);
}

const struct stray *divergence_stray(const struct job *job, const struct member *member)
{
    struct stray *const *strays = member->rank->strays;
    if (job && !job->sizes_vary && concerns(strays[ALIKE_IN_SIZE], member))
        return strays[ALIKE_IN_SIZE];
    return concerns(strays[ALIKE_IN_KIND], member) ? strays[ALIKE_IN_KIND] : NULL;
}

// A rank with a role of its own, such as a pipeline's last stage, parts from the rest and is fine.
static bool went_wrong(const struct stray *stray)
{
    struct channel *channel = op_channel(&stray->own);
    return channel_party(channel, &stray->own)->finished < stray->own.number ||
           (channel->mismatch &&
            g_array_index(channel->mismatch, struct op, 0).number == stray->own.number) ||
           divergence_shift(&stray->own_way, &stray->their_way) != 0;
}

// The others must all still have twins, or there is nothing to judge them by.
static const struct member *only_stray(GPtrArray *members, enum likeness likeness)
{
    const struct member *odd = NULL;
    EACH (struct member, member, members) {
        const struct stray *stray = member->rank->strays[likeness];
        if (!stray || (odd && odd->rank == member->rank && concerns(stray, odd)))
            continue;
        if (odd && odd->rank != member->rank)
            return NULL;
        odd = member;
    }
    const struct stray *stray = odd ? odd->rank->strays[likeness] : NULL;
    return concerns(stray, odd) && went_wrong(stray) ? odd : NULL;
}

const struct member *divergence_odd_one(const struct job *job, GPtrArray *members)
{
    return only_stray(members, ALIKE_IN_KIND)
               ?: job->sizes_vary ? NULL
                                  : only_stray(members, ALIKE_IN_SIZE);
}

void divergence_describe_stray(struct finding *finding, const struct stray *stray)
{
    int shift = divergence_shift(&stray->own_way, &stray->their_way);
    ADD_LINE(finding->evidence, "rank %d %s at %s, against %d %s that had issued the same calls",
             stray->own.member->rank->number, shift ? words_shift(shift) : "first differs",
             words_op(&stray->own), stray->twins, stray->twins == 1 ? "rank" : "ranks");
    ADD_LINE(finding->evidence, "  it issued %s, from %s", words_arguments(&stray->own),
             words_site(&stray->own));
    ADD_LINE(finding->evidence, "  rank %d issued %s, from %s", stray->theirs.member->rank->number,
             words_arguments(&stray->theirs), words_site(&stray->theirs));
}
