// Do the ranks agree on their settings, and are these safe?
#include "analyzers/model/configuration.h"

#include <string.h>

#include "analyzers/diagnose/config_checks.h"
#include "analyzers/diagnose/words.h"
#include "tracer/policy/names.h"

enum {
    MAX_NOTES = 8 // of each sort
};

static void free_group(struct tally_group *group)
{
    g_free(group->phrase);
    g_ptr_array_unref(group->ranks);
    g_free(group);
}

struct tally tally_new(void)
{
    return (struct tally){g_ptr_array_new_with_free_func((GDestroyNotify)free_group),
                          g_hash_table_new(g_str_hash, g_str_equal)};
}

void tally_add(struct tally *tally, const char *phrase, struct rank *rank)
{
    struct tally_group *group = g_hash_table_lookup(tally->by_phrase, phrase);
    if (!group) {
        group = g_new(struct tally_group, 1);
        *group = (struct tally_group){g_strdup(phrase), g_ptr_array_new()};
        g_ptr_array_add(tally->groups, group);
        g_hash_table_insert(tally->by_phrase, group->phrase, group);
    }
    g_ptr_array_add(group->ranks, rank);
}

void tally_clear(struct tally *tally)
{
    g_hash_table_unref(tally->by_phrase);
    g_ptr_array_unref(tally->groups);
}

static struct open_failure find_open_failure(const struct diagnosis *diagnosis)
{
    const char *const causes_of_hangs[] = {"mismatch", "absent", "deadlock", "crash", NULL};
    bool failed = false, stalled = false, mismatched = false, accounted_for = false;
    EACH (struct finding, finding, diagnosis->findings) {
        const char *kind = cause_rows[finding->cause].kind;
        bool is_stall = strcmp(kind, "stall") == 0;
        bool lies_in_nccl = finding->culprits->len == 0 || finding->cause == CAUSE_STUCK_IN_CALL ||
                            finding->cause == CAUSE_LEFT_BEHIND;
        failed |= strcmp(kind, "hazard") != 0;
        stalled |= is_stall;
        mismatched |= strcmp(kind, "mismatch") == 0;
        accounted_for |= g_strv_contains(causes_of_hangs, kind) || finding->explains_failure ||
                         (is_stall && !lies_in_nccl);
    }
    return (struct open_failure){stalled && !accounted_for, failed && !mismatched};
}

static void note_each(struct diagnosis *diagnosis, struct tally *tally, const char *sort)
{
    for (unsigned i = 0; i < MIN(tally->groups->len, MAX_NOTES); i++) {
        struct tally_group *group = tally->groups->pdata[i];
        ADD_LINE(diagnosis->notes, "on %s: %s", words_ranks(group->ranks), group->phrase);
    }
    if (tally->groups->len > MAX_NOTES)
        ADD_LINE(diagnosis->notes, "laggard dump shows %u more %s.", tally->groups->len - MAX_NOTES,
                 sort);
    tally_clear(tally);
}

static char *describe_change(const struct late_change *change)
{
    return g_strdup_printf(
        "the job or a plugin %s %s%s%s after NCCL had started. %s", change->value ? "set" : "unset",
        change->name, change->value ? "=" : "", change->value ?: "",
        configuration_is_reread(change->name)
            ? "Communicators that existed by then keep the earlier value."
            : "NCCL keeps the value that it first read, so set it before the first NCCL call.");
}

static void note_changes_and_warnings(struct diagnosis *diagnosis)
{
    struct tally changes = tally_new(), warnings = tally_new();
    EACH (struct rank, rank, diagnosis->job->ranks) {
        EACH (struct late_change, change, configuration_late_changes(rank->process)) {
            g_autofree char *phrase = describe_change(change);
            if (name_kind(change->name) == NAME_NUMBER || name_kind(change->name) == NAME_TEXT)
                tally_add(&changes, phrase, rank);
        }
        EACH (char, warning, configuration_warnings(rank->process))
            tally_add(&warnings, warning, rank);
    }
    note_each(diagnosis, &warnings, "warnings about settings");
    note_each(diagnosis, &changes, "changes of settings");
}

// A rank that was not preloaded leaves no trace, and keeps NCCL's own default.
static void note_ranks_without_policy(struct diagnosis *diagnosis)
{
    EACH (struct rank, rank, diagnosis->job->ranks) {
        const struct comm *comm = rank->stuck ? rank->stuck->member->comm : NULL;
        if (comm && rank->stuck->capture && (int)comm->members->len < comm->size &&
            configuration_defaulted(rank->process, "NCCL_GRAPH_REGISTER")) {
            ADD_LINE(diagnosis->notes,
                     "ranks with no trace may have run without Laggard, and so without its default "
                     "for NCCL_GRAPH_REGISTER. That can hang a graph: preload every rank.");
            return;
        }
    }
}

void diagnose_configuration(struct diagnosis *diagnosis)
{
    struct open_failure open = find_open_failure(diagnosis);
    config_check_agreement(diagnosis, open);
    open.hang &= find_open_failure(diagnosis).hang;
    config_check_known_problems(diagnosis, open);
    note_changes_and_warnings(diagnosis);
    note_ranks_without_policy(diagnosis);
}
