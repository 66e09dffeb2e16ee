#include "analyzers/model/payloads.h"

#include "analyzers/model/checksums.h"
#include "tracer/format/hash.h"
#include "tracer/format/payload.h"

enum {
    // An operation can be matched before its checksums are read, or after.
    MAX_SAMPLES = 1 << 15,
    MAX_PARTS = 1 << 14,
};

// The samples of one match, until the last of them has its checksums.
struct audit {
    GPtrArray *samples;
    unsigned unfinished;
};

struct samples {
    GHashTable *checks; // struct record_check by call
    int64_t run;        // of the replay that is being read
    GQueue recent;
    GHashTable *by_op, *by_check; // of those in `recent`, each with its key
};

struct held {
    struct sample *sample;
    void *op_key, *check_key;
};

static void *op_key(const struct op *op)
{
    return KEY(hash_mix(hash_mix(0, op->call), op->entered));
}

static void *check_key(int64_t check, int64_t run)
{
    return KEY(hash_mix(hash_mix(0, check), (uint32_t)run));
}

static void clear_damage(struct damage *damage)
{
    g_ptr_array_unref(damage->wrong);
    g_ptr_array_unref(damage->senders);
}

static void free_damage(struct damage *damage)
{
    clear_damage(damage);
    g_free(damage);
}

static struct payloads *payloads_new(void)
{
    struct payloads *payloads = g_new0(struct payloads, 1);
    payloads->sightings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    payloads->damages = g_ptr_array_new_with_free_func((GDestroyNotify)free_damage);
    struct samples *samples = payloads->samples = g_new0(struct samples, 1);
    samples->checks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    samples->by_op = g_hash_table_new(NULL, NULL);
    samples->by_check = g_hash_table_new(NULL, NULL);
    return payloads;
}

static void keep_damage(struct damage *damage)
{
    struct payloads *payloads = damage->op.member->process->payloads;
    payloads->damaged++;
    EACH (struct damage, known, payloads->damages) {
        if (known->op.member != damage->op.member)
            continue;
        if (op_precedes(&damage->op, &known->op)) {
            struct damage later = *known;
            *known = *damage;
            *damage = later;
        }
        clear_damage(damage);
        return;
    }
    struct damage *first = g_new(struct damage, 1);
    *first = *damage;
    g_ptr_array_add(payloads->damages, first);
}

static void leave_audit(struct audit *audit, bool judge)
{
    if (--audit->unfinished > 0)
        return;
    struct damage damage = {.wrong = g_ptr_array_new(), .senders = g_ptr_array_new()};
    const struct sample *first = audit->samples->pdata[0];
    if (judge && checksums_compare(audit->samples, &damage))
        first->op.member->process->payloads->compared++;
    if (damage.wrong->len > 0)
        keep_damage(&damage);
    else
        clear_damage(&damage);
    g_ptr_array_unref(audit->samples);
    g_free(audit);
}

static void finish(struct sample *sample, bool judge)
{
    sample->finished = true;
    if (sample->audit)
        leave_audit(g_steal_pointer(&sample->audit), judge);
}

static void drop_oldest(struct samples *samples, bool judge)
{
    struct held *held = g_queue_pop_head(&samples->recent);
    finish(held->sample, judge);
    g_hash_table_remove(samples->by_op, held->op_key);
    g_hash_table_remove(samples->by_check, held->check_key);
    g_rc_box_release(held->sample);
    g_free(held);
}

void payloads_free(struct payloads *payloads)
{
    if (!payloads)
        return;
    struct samples *samples = payloads->samples;
    while (samples->recent.length)
        drop_oldest(samples, false);
    g_hash_table_unref(samples->checks);
    g_hash_table_unref(samples->by_op);
    g_hash_table_unref(samples->by_check);
    g_free(samples);
    g_hash_table_unref(payloads->sightings);
    g_ptr_array_unref(payloads->damages);
    g_free(payloads);
}

static void sight(struct sighting *sighting, const struct op *op, int64_t count)
{
    count = CLAMP(count, 0, UINT16_MAX);
    if (count && (!sighting->op.member || op_precedes(op, &sighting->op)))
        *sighting = (struct sighting){*op, count};
    else if (count && !op_precedes(&sighting->op, op))
        sighting->count += count;
}

static void note_values(struct payloads *payloads, const struct op *op, bool is_input,
                        const struct record_checksum *checksum)
{
    struct sightings *seen = g_hash_table_lookup(payloads->sightings, op->member->rank);
    if (!seen)
        g_hash_table_insert(payloads->sightings, op->member->rank,
                            seen = g_new0(struct sightings, 1));
    sight(is_input ? &seen->nan_in : &seen->nan_out, op, checksum->nans);
    sight(is_input ? &seen->infinity_in : &seen->infinity_out, op, checksum->infinities);
}

static void on_checksum(struct payloads *payloads, const struct record_checksum *checksum)
{
    struct sample *sample =
        g_hash_table_lookup(payloads->samples->by_check, check_key(checksum->check, checksum->run));
    if (!sample || sample->finished || (uint64_t)checksum->part >= sample->inputs + sample->outputs)
        return;
    bool is_input = checksum->part < sample->inputs;
    payloads->checked += sample->inputs_seen + sample->outputs_seen == 0;
    ++*(is_input ? &sample->inputs_seen : &sample->outputs_seen);
    sample->sums[checksum->part] = checksum->sum;
    sample->last_seen = checksum->time;
    if (checksum->nans || checksum->infinities)
        note_values(payloads, &sample->op, is_input, checksum);
    if (sample->inputs_seen == sample->inputs && sample->outputs_seen == sample->outputs)
        finish(sample, true);
}

static void on_check(struct payloads *payloads, const struct record_check *check)
{
    if (check->period < 1 || check->period > UINT32_MAX || (uint64_t)check->inputs > MAX_PARTS ||
        (uint64_t)check->outputs > MAX_PARTS)
        return;
    payloads->period = MAX(payloads->period, check->period);
    struct record_check *copy = g_new(struct record_check, 1);
    *copy = *check;
    g_hash_table_insert(payloads->samples->checks, KEY(check->call), copy);
}

static gboolean is_of_capture(void *call, void *check, void *capture)
{
    (void)call;
    return KEY(((struct record_check *)check)->capture) == capture;
}

void payloads_observe(struct process *process, const struct record *record)
{
    if (record && (record->type == RECORD_CHECK || record->type == RECORD_CAPTURED_CHECK))
        on_check(process->payloads = process->payloads ?: payloads_new(), &record->check);
    struct payloads *payloads = process->payloads;
    if (!payloads)
        return;
    struct samples *samples = payloads->samples;
    if (!record) {
        for (GList *link = samples->recent.head; link; link = link->next)
            finish(((struct held *)link->data)->sample, true);
    } else if (record->type == RECORD_CHECKSUM) {
        on_checksum(payloads, &record->checksum);
    } else if (record->type == RECORD_REPLAY) {
        samples->run = record->replay.run;
    } else if (record->type == RECORD_RETIRE && record->retire.scope == SCOPE_CAPTURE) {
        g_hash_table_foreach_remove(samples->checks, is_of_capture, KEY(record->retire.id));
    }
}

static bool is_spent(const struct samples *samples, const struct held *held)
{
    return held->sample->finished && !g_hash_table_contains(samples->by_op, held->op_key);
}

static void hold(struct samples *samples, const struct op *op, const struct record_check *check,
                 int64_t run)
{
    while (samples->recent.length >= MAX_SAMPLES ||
           (samples->recent.head && is_spent(samples, samples->recent.head->data)))
        drop_oldest(samples, true);
    struct sample *sample =
        g_rc_box_alloc0(sizeof *sample + (check->inputs + check->outputs) * sizeof *sample->sums);
    sample->op = *op;
    sample->inputs = check->inputs;
    sample->outputs = check->outputs;
    struct held *held = g_new(struct held, 1);
    *held = (struct held){sample, op_key(op), check_key(check->id, run)};
    g_queue_push_tail(&samples->recent, held);
    g_hash_table_insert(samples->by_op, held->op_key, sample);
    g_hash_table_insert(samples->by_check, held->check_key, sample);
}

void payloads_describe(const struct op *op)
{
    const struct payloads *payloads = op->member->process->payloads;
    struct samples *samples = payloads ? payloads->samples : NULL;
    const struct record_check *check =
        samples ? g_hash_table_lookup(samples->checks, KEY(op->call)) : NULL;
    if (!check)
        return;
    int64_t run = op->capture ? samples->run : 1;
    if (payload_is_sampled(run, check->period))
        hold(samples, op, check, run);
    if (!op->capture)
        g_hash_table_remove(samples->checks, KEY(op->call));
}

void payloads_compare(const struct match *match)
{
    struct audit *audit = NULL;
    for (unsigned i = 0; i < match->ops->len; i++) {
        const struct op *op = MATCH_OP(match, i);
        const struct payloads *payloads = op->member->process->payloads;
        struct sample *sample =
            payloads ? g_hash_table_lookup(payloads->samples->by_op, op_key(op)) : NULL;
        if (!sample)
            continue;
        g_hash_table_remove(payloads->samples->by_op, op_key(op));
        if (!audit) {
            audit = g_new(struct audit, 1);
            *audit = (struct audit){g_ptr_array_new_with_free_func(g_rc_box_release), 1};
        }
        g_ptr_array_add(audit->samples, g_rc_box_acquire(sample));
        audit->unfinished += !sample->finished;
        sample->audit = sample->finished ? NULL : audit;
    }
    if (audit)
        leave_audit(audit, true);
}
