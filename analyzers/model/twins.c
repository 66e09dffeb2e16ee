#include "analyzers/model/twins.h"

#include "analyzers/model/matching.h"
#include "tracer/format/hash.h"

enum {
    // Ranks are read side by side, so twins pass a step long before it is forgotten.
    MAX_STEPS = 1 << 14,
    MAX_BRANCHES = 16,
};

// What some ranks issued after the same calls.
struct branch {
    struct branch *next;
    uint64_t signature;
    int ranks;
    struct op op; // the first's
};

struct step {
    uint64_t path; // a hash of all the calls before it
    enum likeness likeness;
    struct branch first;
};

struct twins {
    GHashTable *steps; // by path
    GQueue by_age;
    bool sizes_vary; // with the data, between groups of ranks that are otherwise alike
};

struct twins *twins_new(void)
{
    struct twins *twins = g_new0(struct twins, 1);
    twins->steps = g_hash_table_new(NULL, NULL);
    return twins;
}

static void free_step(struct step *step)
{
    for (struct branch *branch = step->first.next, *next; branch; branch = next) {
        next = branch->next;
        g_free(branch);
    }
    g_free(step);
}

void twins_free(struct twins *twins)
{
    g_queue_clear_full(&twins->by_age, (GDestroyNotify)free_step);
    g_hash_table_unref(twins->steps);
    g_free(twins);
}

// Twins make their communicators in the same order, so the local ids stand for each other.
static uint64_t signature_of(const struct op *op, enum likeness likeness)
{
    uint64_t hash =
        hash_mix(hash_mix(op->member->record.id, op->operation), op->member->comm->size);
    struct op sized = *op;
    sized.count = likeness == ALIKE_IN_SIZE ? op->count : 1;
    return hash_mix(hash, matching_signature(&sized));
}

static const struct branch *busiest(const struct step *step, const struct branch *except)
{
    const struct branch *most = NULL;
    for (const struct branch *branch = &step->first; branch; branch = branch->next)
        if (branch != except && (!most || branch->ranks > most->ranks))
            most = branch;
    return most;
}

static void follow(const struct twins *twins, const struct step *step, const struct branch *branch,
                   struct sequence *way)
{
    while (way->length < SEQUENCE_LENGTH) {
        way->signatures[way->length++] = (uint32_t)branch->signature;
        step = g_hash_table_lookup(twins->steps, KEY(hash_mix(step->path, branch->signature)));
        if (!step)
            return;
        branch = busiest(step, NULL);
    }
}

static void note_stray(const struct twins *twins, const struct step *step,
                       const struct branch *branch, const struct branch *others)
{
    struct stray **place = &branch->op.member->rank->strays[step->likeness];
    if (*place)
        return;
    struct stray *stray = *place = g_new(struct stray, 1);
    *stray = (struct stray){.own = branch->op, .theirs = others->op, .twins = others->ranks};
    follow(twins, step, branch, &stray->own_way);
    follow(twins, step, others, &stray->their_way);
}

// The steps after the oldest are newer, so the ways on from it can still be followed.
static void forget_oldest(struct twins *twins)
{
    struct step *step = g_queue_pop_head(&twins->by_age);
    g_hash_table_remove(twins->steps, KEY(step->path));
    const struct branch *most = busiest(step, NULL), *second = busiest(step, most);
    for (const struct branch *branch = &step->first; second && branch; branch = branch->next) {
        if (branch->ranks == 1)
            note_stray(twins, step, branch, branch == most ? second : most);
        else if (branch != most && step->likeness == ALIKE_IN_SIZE)
            twins->sizes_vary |=
                signature_of(&branch->op, ALIKE_IN_KIND) == signature_of(&most->op, ALIKE_IN_KIND);
    }
    free_step(step);
}

static struct branch *branch_for(struct twins *twins, uint64_t path, enum likeness likeness,
                                 uint64_t signature)
{
    struct step *step = g_hash_table_lookup(twins->steps, KEY(path));
    if (!step) {
        if (twins->by_age.length == MAX_STEPS)
            forget_oldest(twins);
        step = g_new(struct step, 1);
        *step = (struct step){.path = path, .likeness = likeness, .first.signature = signature};
        g_hash_table_insert(twins->steps, KEY(path), step);
        g_queue_push_tail(&twins->by_age, step);
    }
    struct branch *branch = &step->first;
    for (unsigned count = 1; branch->signature != signature; branch = branch->next, count++) {
        if (count == MAX_BRANCHES)
            return NULL;
        if (!branch->next)
            (branch->next = g_new0(struct branch, 1))->signature = signature;
    }
    return branch;
}

void twins_observe(struct twins *twins, const struct op *op)
{
    struct rank *rank = op->member->rank;
    for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++) {
        if (rank->strays[likeness])
            continue;
        uint64_t path = rank->paths[likeness] ?: likeness + 1;
        uint64_t signature = signature_of(op, likeness);
        struct branch *branch = branch_for(twins, path, likeness, signature);
        if (branch && branch->ranks++ == 0)
            branch->op = *op;
        rank->paths[likeness] = hash_mix(path, signature);
    }
}

bool twins_conclude(struct twins *twins)
{
    while (twins->by_age.length > 0)
        forget_oldest(twins);
    return twins->sizes_vary;
}
