// Do the ranks of each communicator agree where NCCL needs them to?
#include <stdlib.h>
#include <string.h>

#include "analyzers/diagnose/config_checks.h"
#include "analyzers/diagnose/config_tables.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/configuration.h"
#include "tracer/policy/names.h"

enum {
    MAX_VALUES_SHOWN = 6,
    NCCL_INTERNAL_ERROR = 3,
    NCCL_INVALID_USAGE = 5,
    NCCL_PARAMETER_UNSET = -2,
    GRAPH_REGISTER_ON_SINCE = 21900, // and cuMem
};

struct subject {
    enum fact_kind kind;
    const char *name;
    enum agreement_scope scope;
    const char *fallback; // of a setting
};

// Of all the groups of ranks that should agree and do not.
struct disagreement {
    GHashTable *values; // struct rank to its interned value
    bool hangs, errs;   // in such a group
};

static const char *fact_of(const struct process *process, enum fact_kind kind, const char *name)
{
    return g_hash_table_lookup(process->facts[kind], name);
}

// As NCCL tells hosts apart.
static const char *host_of(const struct member *member)
{
    return fact_of(member->process, FACT_SETTING, "NCCL_HOSTID") ?: member->process->host ?: "";
}

static int compare_words(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

// One spelling for all that NCCL reads alike. NULL if it stands for the default.
static const char *normalise(const char *name, const char *value)
{
    if (!value || !*value)
        return NULL;
    g_autofree char *plain = NULL;
    if (name_kind(name) == NAME_NUMBER) {
        long long number = strtoll(value, NULL, 0);
        plain = number == NCCL_PARAMETER_UNSET ? NULL : g_strdup_printf("%lld", number);
    } else {
        g_autofree char *upper = g_ascii_strup(value, -1);
        bool negated = *upper == '^';
        g_auto(GStrv) words = g_strsplit(upper + negated, ",", -1);
        if (!strpbrk(upper, ":;"))
            qsort(words, g_strv_length(words), sizeof *words, compare_words);
        g_autofree char *joined = g_strjoinv(",", words);
        plain = g_strconcat(negated ? "^" : "", joined, NULL);
    }
    return g_intern_string(plain);
}

static const char *default_of(const struct subject *subject, const struct process *process)
{
    int version = configuration_nccl_version(process);
    bool was_off = strcmp(subject->name, "NCCL_GRAPH_REGISTER") == 0 ||
                   strcmp(subject->name, "NCCL_CUMEM_ENABLE") == 0;
    if (was_off && version && version < GRAPH_REGISTER_ON_SINCE)
        return "0";
    return strcmp(subject->fallback, DEFAULT_UNKNOWN) == 0 ? NULL : subject->fallback;
}

// Interned, or NULL if the trace cannot tell.
static const char *value_of(const struct subject *subject, const struct member *member)
{
    const char *value = fact_of(member->process, subject->kind, subject->name);
    if (subject->kind != FACT_SETTING) // of two copies of NCCL, either may be the communicator's
        return value && !strchr(value, ',') ? g_intern_string(value) : NULL;
    EACH (struct late_change, change, configuration_late_changes(member->process)) {
        if (strcmp(change->name, subject->name) != 0)
            continue;
        if (!configuration_is_reread(subject->name))
            return NULL;
        if (change->time <= member->record.time)
            value = change->value;
    }
    return normalise(subject->name, value) ?: g_intern_string(default_of(subject, member->process));
}

// Spares nearly every job the walk through its communicators.
static bool may_differ(const struct job *job, const struct subject *subject)
{
    const char *first = fact_of(job->processes->pdata[0], subject->kind, subject->name);
    EACH (struct process, process, job->processes) {
        if (g_strcmp0(first, fact_of(process, subject->kind, subject->name)) != 0)
            return true;
        EACH (struct late_change, change, configuration_late_changes(process))
            if (strcmp(change->name, subject->name) == 0)
                return true;
    }
    return false;
}

static void add_member(struct disagreement *found, const struct subject *subject,
                       const struct member *member)
{
    const char *value = value_of(subject, member);
    if (value)
        g_hash_table_insert(found->values, member->rank, (void *)value);
    const struct op *stuck = member->rank->stuck;
    bool waits_here = stuck && stuck->member->comm == member->comm;
    if (strcmp(subject->name, "NCCL_GRAPH_REGISTER") == 0) {
        found->hangs |= waits_here && stuck->capture;
        return;
    }
    const struct error *error = &member->process->first_error;
    found->hangs |= waits_here || member->process->creating_since;
    found->errs |= error->time &&
                   (error->result == NCCL_INVALID_USAGE || error->result == NCCL_INTERNAL_ERROR);
}

static bool spans_hosts(const struct comm *comm)
{
    EACH (struct member, member, comm->members)
        if (strcmp(host_of(member), host_of(comm->members->pdata[0])) != 0)
            return true;
    return false;
}

static void compare_in(struct disagreement *found, const struct subject *subject,
                       const struct comm *comm)
{
    static const char mixed[] = "";
    if (subject->scope == ACROSS_HOSTS && !spans_hosts(comm))
        return;
    g_autoptr(GHashTable) groups = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct member, member, comm->members) {
        const char *group = subject->scope == WITHIN_HOST ? host_of(member) : "";
        const char *value = value_of(subject, member), *known = g_hash_table_lookup(groups, group);
        if (value)
            g_hash_table_insert(groups, (void *)group,
                                (void *)(known && known != value ? mixed : value));
    }
    EACH (struct member, member, comm->members)
        if (g_hash_table_lookup(groups, subject->scope == WITHIN_HOST ? host_of(member) : "") ==
            mixed)
            add_member(found, subject, member);
}

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE((*(struct tally_group *const *)right)->ranks->len,
                   (*(struct tally_group *const *)left)->ranks->len);
}

// The ranks concerned, by value, the largest group first. It has none if they agree.
static struct tally compare(const struct job *job, const struct subject *subject,
                            struct disagreement *found)
{
    struct tally tally = tally_new();
    *found = (struct disagreement){0};
    if (!may_differ(job, subject))
        return tally;
    found->values = g_hash_table_new(NULL, NULL);
    EACH (struct comm, comm, job->comms)
        compare_in(found, subject, comm);
    EACH (struct rank, rank, job->ranks)
        if (g_hash_table_contains(found->values, rank))
            tally_add(&tally, g_hash_table_lookup(found->values, rank), rank);
    g_clear_pointer(&found->values, g_hash_table_unref);
    g_ptr_array_sort(tally.groups, compare_sizes);
    return tally;
}

// Those outside a majority of two thirds; or none.
static void name_odd_ranks(const struct tally *tally, GPtrArray *culprits)
{
    const struct tally_group *largest = tally->groups->pdata[0];
    EACH (struct tally_group, group, tally->groups)
        if (group != largest)
            g_ptr_array_extend(culprits, group->ranks, NULL, NULL);
    if (largest->ranks->len < 2 * culprits->len)
        g_ptr_array_set_size(culprits, 0);
}

static const char *describe_group(const struct subject *subject, struct tally_group *group)
{
    GString *phrase = g_string_new("");
    g_string_printf(phrase, "%.200s on %s", group->phrase, words_who(group->ranks));
    if (subject->kind != FACT_SETTING)
        return words_keep(phrase);
    const struct rank *first = group->ranks->pdata[0];
    const char *source = configuration_source(first->process, subject->name);
    EACH (struct late_change, change, configuration_late_changes(first->process))
        if (strcmp(change->name, subject->name) == 0)
            source = "changed by the job";
    if (group->ranks->len > 1)
        g_string_append_printf(phrase, "; on rank %d", first->number);
    g_string_append_printf(phrase, ": %s", source ?: "unset, so NCCL's default");
    return words_keep(phrase);
}

static void note_difference(struct diagnosis *diagnosis, const struct subject *subject,
                            const struct tally *tally, const char *title)
{
    GString *list = g_string_new("");
    for (unsigned i = 0; i < MIN(tally->groups->len, MAX_VALUES_SHOWN); i++)
        g_string_append_printf(list, "%s%s", i ? "; " : "",
                               describe_group(subject, tally->groups->pdata[i]));
    ADD_LINE(diagnosis->notes, "%s differs, which NCCL allows: %s.", title, words_keep(list));
}

static struct finding *add_finding(struct diagnosis *diagnosis, enum cause cause,
                                   enum confidence confidence, const struct subject *subject,
                                   const struct tally *tally, const char *title)
{
    g_autoptr(GPtrArray) odd = g_ptr_array_new();
    if (confidence != POSSIBLE)
        name_odd_ranks(tally, odd);
    struct finding *finding =
        odd->len
            ? diagnosis_add(diagnosis, cause, confidence, 0,
                            "%s on %s is not the same as on the other ranks.", title,
                            words_who(odd))
            : diagnosis_add(diagnosis, cause, confidence, 0, "%s differs between ranks.", title);
    g_ptr_array_extend(finding->culprits, odd, NULL, NULL);
    for (unsigned i = 0; i < MIN(tally->groups->len, MAX_VALUES_SHOWN); i++)
        ADD_LINE(finding->evidence, "%s", describe_group(subject, tally->groups->pdata[i]));
    if (tally->groups->len > MAX_VALUES_SHOWN)
        ADD_LINE(finding->evidence, "and %u more values", tally->groups->len - MAX_VALUES_SHOWN);
    return finding;
}

// Returns the finding, or NULL if the ranks agree.
static struct finding *require(struct diagnosis *diagnosis, struct open_failure open,
                               enum cause cause, const struct subject *subject, const char *title)
{
    struct disagreement found;
    struct tally tally = compare(diagnosis->job, subject, &found);
    struct finding *finding = NULL;
    if (tally.groups->len > 1) {
        finding = add_finding(diagnosis, cause, cause == CAUSE_NCCL_DIFFERS ? CERTAIN : LIKELY,
                              subject, &tally, title);
        finding->explains_failure = (open.hang && found.hangs) || (open.error && found.errs);
    }
    tally_clear(&tally);
    return finding;
}

// A difference that usually works is a note, unless those ranks hang and nothing else says why.
static void prefer(struct diagnosis *diagnosis, struct open_failure open, enum cause cause,
                   const char *name, const char *title)
{
    struct subject subject = {FACT_VERSION, name, AMONG_ALL, NULL};
    struct disagreement found;
    struct tally tally = compare(diagnosis->job, &subject, &found);
    if (tally.groups->len > 1 && open.hang && found.hangs)
        add_finding(diagnosis, cause, POSSIBLE, &subject, &tally, title);
    else if (tally.groups->len > 1)
        note_difference(diagnosis, &subject, &tally, title);
    tally_clear(&tally);
}

static void check_drivers(struct diagnosis *diagnosis, struct open_failure open)
{
    struct subject release = {FACT_VERSION, "driver", WITHIN_HOST, NULL};
    struct subject cuda = {FACT_VERSION, "cuda-driver", WITHIN_HOST, NULL};
    struct finding *finding =
        require(diagnosis, open, CAUSE_DRIVER_DIFFERS, &cuda, "the driver's CUDA version");
    if (finding)
        ADD_LINE(finding->evidence, "from it each rank decides how memory is shared on its host");
    else if (may_differ(diagnosis->job, &release))
        prefer(diagnosis, open, CAUSE_DRIVER_DIFFERS, release.name, "the driver");
    else
        prefer(diagnosis, open, CAUSE_DRIVER_DIFFERS, cuda.name, "the driver's CUDA version");
}

void config_check_agreement(struct diagnosis *diagnosis, struct open_failure open)
{
    struct finding *finding =
        require(diagnosis, open, CAUSE_NCCL_DIFFERS,
                &(struct subject){FACT_VERSION, "nccl", AMONG_ALL, NULL}, "NCCL's version");
    if (finding)
        ADD_LINE(finding->evidence, "since 2.23, NCCL refuses to make such a communicator");
    else
        prefer(diagnosis, open, CAUSE_NCCL_DIFFERS, "nccl-build", "NCCL's build id");
    for (const struct agreed_setting *row = agreed_settings; row->name; row++) {
        struct subject subject = {FACT_SETTING, row->name, row->scope, row->fallback};
        if ((finding = require(diagnosis, open, CAUSE_SETTING_DIFFERS, &subject, row->name)))
            ADD_LINE(finding->evidence, "from it each rank decides %s, without asking the others",
                     row->decides);
    }
    check_drivers(diagnosis, open);
}
