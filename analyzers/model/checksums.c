#include "analyzers/model/checksums.h"

struct comparison {
    GPtrArray *samples;
    struct damage *damage;
    unsigned right;
};

static bool has_input(const struct sample *sample)
{
    return sample->inputs && sample->inputs_seen == sample->inputs;
}

static bool has_output(const struct sample *sample)
{
    return sample->outputs && sample->outputs_seen == sample->outputs;
}

static uint64_t output_sum(const struct sample *sample, unsigned part)
{
    return sample->sums[sample->inputs + part];
}

static void judge(struct comparison *comparison, const struct sample *sample, bool is_right)
{
    struct damage *damage = comparison->damage;
    comparison->right += is_right;
    if (is_right)
        return;
    if (damage->wrong->len == 0) {
        damage->op = sample->op;
        damage->seen = sample->last_seen;
    }
    g_ptr_array_add(damage->wrong, sample->op.member->rank);
}

static void expect_everywhere(struct comparison *comparison, uint64_t sum)
{
    EACH (struct sample, sample, comparison->samples)
        if (has_output(sample))
            judge(comparison, sample, output_sum(sample, 0) == sum);
}

// With nothing to say what is right, the ranks' outputs must at least be the same.
static void compare_outputs(struct comparison *comparison)
{
    uint64_t leader = 0;
    unsigned lead = 0, outputs = 0, agreeing = 0;
    EACH (struct sample, sample, comparison->samples) {
        if (!has_output(sample))
            continue;
        outputs++;
        leader = lead ? leader : output_sum(sample, 0);
        lead += output_sum(sample, 0) == leader ? 1 : -1;
    }
    EACH (struct sample, sample, comparison->samples)
        agreeing += has_output(sample) && output_sum(sample, 0) == leader;
    comparison->damage->against_input = false;
    EACH (struct sample, sample, comparison->samples)
        if (outputs > 1 && has_output(sample))
            judge(comparison, sample, 2 * agreeing > outputs && output_sum(sample, 0) == leader);
}

// Each input was scanned as the slice that it becomes, so their sum is that of every output.
static void compare_with_inputs(struct comparison *comparison, unsigned senders)
{
    uint64_t total = 0;
    unsigned inputs = 0;
    EACH (struct sample, sample, comparison->samples) {
        total += has_input(sample) ? sample->sums[0] : 0;
        inputs += has_input(sample);
    }
    if (inputs == senders)
        expect_everywhere(comparison, total);
    else
        compare_outputs(comparison);
}

static void compare_slices(struct comparison *comparison)
{
    EACH (struct sample, receiver, comparison->samples) {
        uint64_t to = receiver->op.member->record.rank;
        bool compared = false, is_right = true;
        EACH (struct sample, sender, comparison->samples) {
            uint64_t from = receiver->outputs > 1 ? (uint64_t)sender->op.member->record.rank : 0;
            if (!has_output(receiver) || !has_input(sender) || to >= sender->inputs ||
                from >= receiver->outputs)
                continue;
            compared = true;
            if (sender->sums[to] == output_sum(receiver, from))
                continue;
            is_right = false;
            g_ptr_array_add(comparison->damage->senders, sender->op.member->rank);
        }
        if (compared)
            judge(comparison, receiver, is_right);
    }
}

bool checksums_compare(GPtrArray *samples, struct damage *damage)
{
    const struct op *op = &((struct sample *)samples->pdata[0])->op;
    struct comparison comparison = {samples, damage, 0};
    damage->against_input = true;
    switch (op->operation) {
    case OPERATION_ALL_REDUCE:
        compare_outputs(&comparison);
        break;
    case OPERATION_ALL_GATHER:
    case OPERATION_GATHER:
        compare_with_inputs(&comparison, op->member->record.size);
        break;
    case OPERATION_ALL_TO_ALL:
    case OPERATION_SCATTER:
        compare_slices(&comparison);
        break;
    case OPERATION_BROADCAST:
    case OPERATION_SEND:
    case OPERATION_RECEIVE:
        compare_with_inputs(&comparison, 1);
        break;
    default: // a reduction with one output: no checksum survives arithmetic
        break;
    }
    // A message has one output, and either end may have spoilt it.
    damage->singles_out =
        comparison.right > damage->wrong->len || (damage->against_input && comparison.right > 0);
    return comparison.right > 0 || damage->wrong->len > 0;
}
