#include "interpose/copies.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "tracer/journal.h"
#include "tracer/loader.h"
#include "tracer/warn.h"

enum {
    MAX_CALLERS = 64
};

#define FUNCTION_NAME(name, ...) "nccl" #name,
const char *const function_names[FUNCTION_COUNT] = {NCCL_TABLE(FUNCTION_NAME)};

struct nccl_copy copies[MAX_COPIES];
static atomic_uint copy_count;

// Loaded objects that have called NCCL. Both arrays only grow, so readers take no lock.
static struct caller {
    uintptr_t start, end;
    const struct nccl_copy *copy; // NULL if the object depends on no NCCL
} callers[MAX_CALLERS];
static atomic_uint caller_count;

static pthread_mutex_t adding;
static THREAD_LOCAL const struct nccl_copy *last_used;

static void *lookup(void *scope, const char *name)
{
    void *found = loader_lookup(scope, name);
    return loader_is_ours(found) ? NULL : found;
}

// Copies are told apart by their functions, some of which may be another interposer's.
static const struct nccl_copy *copy_in_scope(void *scope)
{
    struct nccl_copy copy = {0};
    void *any = NULL;
    for (unsigned i = 0; i < FUNCTION_COUNT; i++) {
        copy.real[i] = lookup(scope, function_names[i]);
        any = any ?: copy.real[i];
    }
    ncclResult_t (*get_version)(int *) = lookup(scope, "ncclGetVersion");
    struct loaded_object object;
    if (!any || !loader_find_object(get_version ? (void *)get_version : any, &object))
        return NULL;
    // Never closed: wrappers keep pointers into it.
    loader_open_holder((void *)object.start);
    copy.start = object.start;
    copy.end = object.end;
    copy.path = object.path;
    copy.count = lookup(scope, "ncclCommCount");
    copy.user_rank = lookup(scope, "ncclCommUserRank");
    copy.device = lookup(scope, "ncclCommCuDevice");
    copy.last_error = lookup(scope, "ncclGetLastError");
    if (get_version)
        get_version(&copy.version);

    pthread_mutex_lock(&adding);
    unsigned index = 0;
    while (index < copy_count && memcmp(copies[index].real, copy.real, sizeof copy.real) != 0)
        index++;
    if (index == copy_count && index < MAX_COPIES) {
        copies[index] = copy;
        copy_count++;
    }
    pthread_mutex_unlock(&adding);
    if (index == MAX_COPIES)
        WARN_ONCE("more than %d copies of NCCL in one process: the rest are not traced.",
                  MAX_COPIES);
    return index < MAX_COPIES ? &copies[index] : NULL;
}

static const struct nccl_copy *copy_behind(void *handle)
{
    if (!handle)
        return NULL;
    const struct nccl_copy *copy = copy_in_scope(handle);
    dlclose(handle);
    return copy;
}

static const struct nccl_copy *learn_caller(const void *address)
{
    int saved_errno = errno;
    struct loaded_object object;
    if (!loader_find_object(address, &object)) // generated code
        object = (struct loaded_object){.start = (uintptr_t)address, .end = (uintptr_t)address + 1};
    // A copy's calls to itself stay in it, whatever the global scope holds.
    const struct nccl_copy *own = copy_behind(loader_open_holder(address));
    const struct nccl_copy *copy = own && copy_holds(own, address) ? own : copy_in_scope(RTLD_NEXT);
    copy = copy ?: own;
    dlerror();
    pthread_mutex_lock(&adding);
    if (caller_count < MAX_CALLERS) {
        callers[caller_count] = (struct caller){object.start, object.end, copy};
        caller_count++;
    }
    pthread_mutex_unlock(&adding);
    errno = saved_errno;
    return copy;
}

// After a tail call the return address is in code that knows no NCCL, such as libffi.
static const struct nccl_copy *guess_copy(void)
{
    if (last_used)
        return last_used;
    return copy_count > 0 ? &copies[0] : copy_behind(loader_open_loaded("libnccl.so"));
}

const struct nccl_copy *copies_for_caller(const void *address)
{
    const struct caller *caller = callers, *end = callers + caller_count;
    while (caller < end &&
           ((uintptr_t)address < caller->start || (uintptr_t)address >= caller->end))
        caller++;
    const struct nccl_copy *copy = caller < end ? caller->copy : learn_caller(address);
    return last_used = copy ?: guess_copy();
}

const struct nccl_copy *copies_for_function(void *real, enum nccl_function function)
{
    for (unsigned i = 0; i < copy_count; i++)
        if (copies[i].real[function] == real)
            return &copies[i];
    const struct nccl_copy *copy = copy_behind(loader_open_holder(real));
    return copy && copy->real[function] == real ? copy : NULL;
}

bool copies_hold(const void *address)
{
    for (unsigned i = 0; i < copy_count; i++)
        if (copy_holds(&copies[i], address))
            return true;
    return false;
}

void copies_unlock_after_fork(void)
{
    memset(&adding, 0, sizeof adding);
}
