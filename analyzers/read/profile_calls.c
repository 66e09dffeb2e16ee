// Which calls each kernel ran. A launch lies inside its call, except where PyTorch coalesces calls
// and launches after the last. A kernel's name is the last resort: NCCL names it after one of the
// operations in it, and old releases after none.
#include <inttypes.h>
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/read/profile.h"
#include "analyzers/read/torch_terms.h"

// What a thread has begun since its last launch.
struct caller {
    GArray *described;
    struct profile_call title;
};

struct attribution {
    struct profile *profile;
    GHashTable *callers; // by thread
    GHashTable *streams; // their numbers, in the order of their ids
    GArray *found;       // calls
    int64_t last_inside; // the end of the call that holds the last launch, or 0
};

#define CALL_AT(array, index) (&g_array_index(array, struct profile_call, index))

static void free_caller(struct caller *caller)
{
    g_array_unref(caller->described);
    g_free(caller);
}

static struct caller *caller_of(struct attribution *all, int64_t thread)
{
    struct caller *caller = g_hash_table_lookup(all->callers, KEY(thread));
    if (!caller) {
        g_hash_table_insert(all->callers, KEY(thread), caller = g_new0(struct caller, 1));
        caller->described = g_array_new(false, false, sizeof(struct profile_call));
    }
    return caller;
}

static struct profile_call *last_of(GArray *calls)
{
    return calls->len ? CALL_AT(calls, calls->len - 1) : NULL;
}

static void begin_call(struct attribution *all, const struct profile_call *call)
{
    struct caller *caller = caller_of(all, call->thread);
    const struct profile_call *last = last_of(caller->described);
    if (call->is_title) {
        caller->title = *call;
        return;
    }
    // Only a coalesced send or receive has no title. Any other call here lost its kernel.
    if (last && (!profile_call_is_message(last) || !profile_call_is_message(call) ||
                 caller->title.begin >= last->begin || last->group != call->group ||
                 last->sequence != call->sequence))
        g_array_set_size(caller->described, 0);
    g_array_append_vals(caller->described, call, 1);
}

static bool holds(const struct profile_call *call, int64_t time)
{
    return call && call->begin <= time && time <= call->end;
}

// With no name for its group, a stream stands for one, and a graph's kernels for another.
static struct profile_group *infer_group(struct attribution *all,
                                         const struct profile_kernel *kernel)
{
    void *key = KEY(kernel->stream);
    g_autofree char *name = kernel->in_graph
                                ? g_strdup("unnamed, in graphs")
                                : g_strdup_printf("unnamed %" PRIdPTR,
                                                  (intptr_t)g_hash_table_lookup(all->streams, key));
    struct profile_group *group = profile_group(all->profile, name);
    if (group && !group->inferred) {
        group->inferred = true;
        group->size = all->profile->world_size;
        profile_seat(all->profile, group);
    }
    return group;
}

static void add_call(struct attribution *all, struct profile_call call, unsigned index)
{
    const struct profile_kernel *kernel = PROFILE_KERNEL(all->profile, index);
    call.kernel = index;
    call.begin = call.begin ?: kernel->launched;
    bool may_be_everyone = call.group_size <= 0 || call.group_size == all->profile->world_size;
    if ((!call.group || call.group->size == 0) && may_be_everyone &&
        !profile_call_is_message(&call) && call.operation != OPERATION_OTHER)
        call.group = infer_group(all, kernel);
    if (!call.group || call.group->size == 0 || call.operation == OPERATION_OTHER)
        return;
    if (call.global_peer >= 0)
        call.peer = profile_place(call.group, call.global_peer);
    if (!profile_call_is_message(&call))
        call.peer = 0;
    if (call.peer < 0 || call.peer >= call.group->size)
        return;
    call.group->has_calls = true;
    g_array_append_val(all->found, call);
}

static struct profile_call call_in_name(const struct profile *profile,
                                        const struct profile_kernel *kernel)
{
    struct profile_call call = kernel->described;
    if (call.operation == OPERATION_OTHER && kernel->name)
        call.operation = torch_title(profile->names->pdata[kernel->name - 1]).operation;
    return call;
}

static void find_calls(struct attribution *all, unsigned index)
{
    const struct profile_kernel *kernel = PROFILE_KERNEL(all->profile, index);
    struct caller *caller = caller_of(all, kernel->thread);
    struct profile_call *last = kernel->in_graph ? NULL : last_of(caller->described);
    bool titled = !kernel->in_graph && holds(&caller->title, kernel->launched);
    if (holds(last, kernel->launched)) {
        if (titled)
            last->peer = caller->title.peer;
        all->last_inside = last->end;
        add_call(all, *last, index);
    } else if (titled) {
        all->last_inside = caller->title.end;
        add_call(all, kernel->described.group ? kernel->described : caller->title, index);
    } else if (last && !kernel->described.group) {
        for (unsigned i = 0; i < caller->described->len; i++)
            add_call(all, *CALL_AT(caller->described, i), index);
    } else {
        add_call(all, call_in_name(all->profile, kernel), index);
    }
    g_array_set_size(caller->described, 0);
}

static int by_begin(const void *left, const void *right)
{
    const struct profile_call *a = left, *b = right;
    return COMPARE(a->begin, b->begin) ?: COMPARE(a->is_title, b->is_title);
}

static int by_launch(const void *left, const void *right)
{
    const struct profile_kernel *a = left, *b = right;
    return COMPARE(a->launched, b->launched) ?: COMPARE(a->start, b->start);
}

static int by_span(const void *left, const void *right)
{
    return COMPARE(((const struct profile_span *)left)->begin,
                   ((const struct profile_span *)right)->begin);
}

// Kernels that were launched before the profile began have lost their calls, and are left out.
static void order_kernels(struct profile *profile)
{
    unsigned early = 0;
    while (early < profile->kernels->len && !PROFILE_KERNEL(profile, early)->launched)
        early++;
    if (early < profile->kernels->len)
        g_array_remove_range(profile->kernels, 0, early);
    for (unsigned i = 0; i < profile->kernels->len; i++) {
        struct profile_kernel *kernel = PROFILE_KERNEL(profile, i);
        if (!kernel->launched) {
            profile->lacks_launches = true;
            kernel->launched = kernel->returned = kernel->start;
        }
    }
    g_array_sort(profile->kernels, by_launch);
}

static int by_id(const void *left, const void *right)
{
    return COMPARE((intptr_t)left, (intptr_t)right);
}

// Ids can differ between ranks, and the order of first use with the window.
static void number_streams(const struct profile *profile, GHashTable *streams)
{
    for (unsigned i = 0; i < profile->kernels->len; i++)
        if (!PROFILE_KERNEL(profile, i)->in_graph)
            g_hash_table_add(streams, KEY(PROFILE_KERNEL(profile, i)->stream));
    g_autoptr(GList) ids = g_list_sort(g_hash_table_get_keys(streams), by_id);
    int number = 0;
    for (const GList *id = ids; id; id = id->next)
        g_hash_table_insert(streams, id->data, KEY(++number));
}

static void find_steps(struct profile *profile)
{
    g_array_sort(profile->steps, by_span);
    const struct profile_span *steps = (struct profile_span *)profile->steps->data;
    for (unsigned i = 0, next = 0; i < profile->kernels->len; i++) {
        struct profile_kernel *kernel = PROFILE_KERNEL(profile, i);
        while (next < profile->steps->len && steps[next].begin <= kernel->launched)
            next++;
        // A step that the window's end cuts through has no mark.
        bool in_step =
            next > 0 && (next < profile->steps->len || kernel->launched <= steps[next - 1].end);
        kernel->step = in_step ? steps[next - 1].number : NOT_RECORDED;
    }
}

// NCCL launches several kernels for a call that does not fit in one.
static bool continues(struct attribution *all, const struct profile_kernel *before,
                      const struct profile_kernel *kernel)
{
    const struct caller *caller = caller_of(all, kernel->thread);
    return kernel->launched <= all->last_inside && kernel->thread == before->thread &&
           kernel->stream == before->stream && caller->title.begin <= before->launched &&
           caller->described->len == 0;
}

void profile_attribute(struct profile *profile)
{
    g_autoptr(GHashTable) callers =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_caller);
    g_autoptr(GHashTable) streams = g_hash_table_new(NULL, NULL);
    struct attribution all = {profile, callers, streams,
                              g_array_new(false, false, sizeof(struct profile_call)), 0};
    EACH (struct profile_group, group, profile->groups)
        profile_seat(profile, group);
    order_kernels(profile);
    number_streams(profile, streams);
    g_array_sort(profile->calls, by_begin);
    unsigned kept = 0;
    for (unsigned i = 0, next = 0; i < profile->kernels->len; i++) {
        const struct profile_kernel *kernel = PROFILE_KERNEL(profile, i);
        while (next < profile->calls->len && PROFILE_CALL(profile, next)->begin <= kernel->launched)
            begin_call(&all, PROFILE_CALL(profile, next++));
        struct profile_kernel *before = kept ? PROFILE_KERNEL(profile, kept - 1) : NULL;
        if (before && continues(&all, before, kernel)) {
            before->end = MAX(before->end, kernel->end);
            continue;
        }
        *PROFILE_KERNEL(profile, kept) = *kernel;
        all.last_inside = 0;
        find_calls(&all, kept++);
    }
    g_array_set_size(profile->kernels, profile->beyond = kept);
    g_array_unref(profile->calls);
    profile->calls = all.found;
    find_steps(profile);
}
