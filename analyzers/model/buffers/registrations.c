#include "analyzers/model/buffers/registrations.h"

enum {
    MAX_REGISTRATIONS = 16384,
    // Two parts of a job may each register a buffer, but this many can only be a loop.
    PILE_WHILE_IN_USE = 16,
};

void registrations_init(struct registrations *registrations, struct buffer_state *state)
{
    *registrations = (struct registrations){
        .state = state,
        .live = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .retired = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .saw_all = true};
}

void registrations_clear(struct registrations *registrations)
{
    g_hash_table_unref(registrations->live);
    g_hash_table_unref(registrations->retired);
}

static GPtrArray *list_of(struct registrations *registrations, struct member *member)
{
    GPtrArray *list = g_hash_table_lookup(registrations->live, member);
    if (!list)
        g_hash_table_insert(registrations->live, member,
                            list = g_ptr_array_new_with_free_func(g_free));
    return list;
}

static struct deed deed_of(const struct record_call *call)
{
    return (struct deed){call->time, call->caller, call->site, call->inferred};
}

static struct hazard hazard_of(enum hazard_kind kind, const struct registration *registration)
{
    return (struct hazard){.kind = kind,
                           .time = registration->made.time,
                           .member = registration->member,
                           .range = registration->range,
                           .registration = registration->made};
}

void registrations_add(struct registrations *registrations, struct member *member,
                       const struct record_call *call, int64_t handle)
{
    GPtrArray *list = list_of(registrations, member);
    // A window whose handle is unknown may have been given any retired one.
    if (handle)
        g_hash_table_remove(registrations->retired, KEY(handle));
    else
        g_hash_table_remove_all(registrations->retired);
    registrations->saw_all &= list->len < MAX_REGISTRATIONS;
    if (list->len == MAX_REGISTRATIONS)
        return;
    struct registration *added = g_new(struct registration, 1);
    *added = (struct registration){.member = member,
                                   .range = range_of(call->send, call->count),
                                   .handle = handle,
                                   .made = deed_of(call)};
    g_ptr_array_add(list, added);
}

// NCCL counts references, and gives one handle for every registration within a buffer.
static bool retire(struct registrations *registrations, GPtrArray *list,
                   const struct record_call *call)
{
    for (unsigned i = list->len; i-- > 0;) {
        struct registration *registration = list->pdata[i];
        if (registration->handle != call->receive)
            continue;
        registration->withdrawn = deed_of(call);
        if (g_hash_table_size(registrations->retired) == MAX_REGISTRATIONS)
            g_hash_table_remove_all(registrations->retired);
        g_hash_table_insert(registrations->retired, KEY(call->receive),
                            g_ptr_array_steal_index(list, i));
        return true;
    }
    return false;
}

void registrations_withdraw(struct registrations *registrations, struct member *member,
                            const struct record_call *call)
{
    GPtrArray *list = list_of(registrations, member);
    if (!call->receive || retire(registrations, list, call))
        return;
    const struct registration *earlier =
        g_hash_table_lookup(registrations->retired, KEY(call->receive));
    if (earlier && earlier->member == member && registrations->saw_all) {
        struct hazard hazard = hazard_of(HAZARD_DOUBLE_DEREGISTRATION, earlier);
        hazard.time = call->time;
        hazard.release = earlier->withdrawn;
        hazard.last = deed_of(call);
        hazard_add(registrations->state, &hazard);
        return;
    }
    // It could be any of the windows with no known handle, so none of them is held against the job.
    for (unsigned i = list->len; i-- > 0;) {
        if (((struct registration *)list->pdata[i])->handle)
            continue;
        g_ptr_array_remove_index(list, i);
        registrations->saw_all = false;
    }
}

static struct hazard freed_hazard(const struct registration *registration)
{
    struct hazard hazard = hazard_of(HAZARD_FREED_REGISTERED, registration);
    hazard.time = registration->freed.time;
    hazard.release = registration->freed;
    hazard.other_range = registration->freed_range;
    return hazard;
}

void registrations_note_free(struct registrations *registrations, struct range range,
                             const struct deed *deed)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, registrations->live);
    for (void *list; g_hash_table_iter_next(&each, NULL, &list);) {
        EACH (struct registration, registration, (GPtrArray *)list) {
            if (registration->freed.time || !ranges_overlap(registration->range, range))
                continue;
            registration->freed = *deed;
            registration->freed_range = range;
            struct hazard hazard = freed_hazard(registration);
            hazard.harmless = true;
            // Memory that goes with its context was freed by nobody.
            if (deed->caller)
                hazard_add(registrations->state, &hazard);
        }
    }
}

static void report_reuse(struct registrations *registrations, struct registration *registration,
                         const struct op *op, bool is_output)
{
    struct hazard hazard = freed_hazard(registration);
    hazard.use = use_new(registrations->state, op, is_output, op_buffer(op, is_output), -1);
    hazard.repeats_a_case = true;
    hazard_add(registrations->state, &hazard);
    g_rc_box_release(hazard.use);
    registration->freed_range = (struct range){0};
}

const struct registration *registrations_use(struct registrations *registrations,
                                             const struct op *op, bool is_output)
{
    GPtrArray *list = g_hash_table_lookup(registrations->live, op->member);
    struct range buffer = list ? op_buffer(op, is_output) : (struct range){0};
    if (!list || buffer.start == buffer.end)
        return NULL;
    EACH (struct registration, registration, list) {
        if (!range_holds(registration->range, buffer))
            continue;
        if (ranges_overlap(registration->freed_range, buffer))
            report_reuse(registrations, registration, op, is_output);
        return registration;
    }
    return NULL;
}

static int by_range(const void *left, const void *right)
{
    const struct registration *const *a = left, *const *b = right;
    return COMPARE((*a)->range.start, (*b)->range.start)
               ?: COMPARE((*a)->range.end, (*b)->range.end);
}

// NCCL frees what is left along with the communicator, so only a pile of them does harm.
static void find_leaks(struct registrations *registrations, GPtrArray *list, bool is_over)
{
    g_ptr_array_sort(list, by_range);
    for (unsigned first = 0, end; first < list->len; first = end) {
        for (end = first + 1; end < list->len && !by_range(&list->pdata[first], &list->pdata[end]);)
            end++;
        struct hazard hazard = hazard_of(HAZARD_LEAK, list->pdata[first]);
        hazard.count = end - first;
        hazard.harmless = hazard.count == 1;
        if (is_over || hazard.count >= PILE_WHILE_IN_USE)
            hazard_add(registrations->state, &hazard);
    }
}

void registrations_end(struct registrations *registrations, struct member *member, bool tidily)
{
    find_leaks(registrations, list_of(registrations, member), tidily);
    g_hash_table_remove(registrations->live, member);
}

void registrations_conclude(struct registrations *registrations)
{
    const struct process *process = registrations->state->process;
    EACH (struct member, member, process->members)
        registrations_end(registrations, member,
                          process->end.how == END_EXIT && process->end.status == 0);
}
